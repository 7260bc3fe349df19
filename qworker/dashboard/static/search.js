// Goes on with a search that one request could not finish, and adds what it finds to the page.

async function searchFurther(address) {
  const response = await fetch(address, { headers: { "X-Live": "1" }, redirect: "manual" });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(page.getElementById("reason")?.textContent ?? "Reload the page.");
  const rows = document.querySelector("#results tbody");
  if (rows) {
    const shown = new Set([...rows.children].map((row) => row.dataset.key));
    rows.append(...[...page.querySelectorAll("#results tbody tr")].filter((row) => !shown.has(row.dataset.key)));
  }
  for (const id of rows ? ["tally", "pager"] : ["tally", "pager", "results"]) {
    document.getElementById(id).replaceWith(page.getElementById(id));
  }
}

try {
  for (let tally; (tally = document.querySelector("#tally[data-more]")); ) await searchFurther(tally.dataset.more);
} catch (error) {
  const tally = document.getElementById("tally");
  tally.querySelector("progress").remove();
  tally.append(Object.assign(document.createElement("span"), { className: "problem", textContent: `The search has stopped: ${error.message}` }));
}
