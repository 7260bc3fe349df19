// Fetches the page again and patches it in place, so that focus, scrolling and typed text stay.

const INTERVAL = 2000;
const main = document.getElementById("main");
const toggle = document.getElementById("live");
const trouble = document.getElementById("trouble");

const keyOf = (node) => node.getAttribute?.("data-key") ?? null;

// Rows must not move from under ticked boxes, nor text from under a selection.
function isInUse(node) {
  if (node.nodeName === "TBODY" && node.querySelector("input:checked")) return true;
  const selection = getSelection();
  const isUnit = node.nodeType === Node.TEXT_NODE || node.nodeName === "TBODY";
  return isUnit && !selection.isCollapsed && selection.containsNode(node, true);
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh) || isInUse(old)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const spare = new Set(old.childNodes);
  const children = [...fresh.childNodes].map((child) => {
    for (const twin of spare) {
      if (twin.nodeName !== child.nodeName || keyOf(twin) !== keyOf(child)) continue;
      spare.delete(twin);
      patch(twin, child);
      return twin;
    }
    return child;
  });
  for (const node of spare) {
    // A row that has left the list stays, dimmed, for as long as it has the focus.
    if (node.nodeName === "TR" && node.contains(document.activeElement)) node.classList.add("gone");
    else node.remove();
  }
  let place = old.firstChild;
  for (const child of children) {
    while (spare.has(place)) place = place.nextSibling;
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}

// Returns why the page is out of date, if it is.
async function refresh() {
  const options = { headers: { "X-Live": "1" }, redirect: "manual", signal: AbortSignal.timeout(30000) };
  const response = await fetch(location.href, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) return page.getElementById("reason")?.textContent ?? "Reload the page.";
  const focused = document.activeElement;
  for (const id of ["pages", "main"]) patch(document.getElementById(id), page.getElementById(id));
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  document.title = page.title;
  return "";
}

async function keepFresh() {
  const began = performance.now();
  if (!document.hidden && !toggle.classList.contains("off")) {
    const problem = await refresh().catch(() => "The dashboard does not answer.");
    const text = `Not up to date: ${problem}`;
    if (trouble.textContent !== text) trouble.textContent = text;
    trouble.hidden = !problem || main.dataset.code !== "200";
    toggle.classList.toggle("failed", Boolean(problem));
  }
  // A costly page is fetched less often, so that watching never weighs on Redis.
  setTimeout(keepFresh, Math.min(Math.max(INTERVAL, 10 * (performance.now() - began)), 15000));
}

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    toggle.textContent = toggle.classList.toggle("off") ? "Frozen" : "Live";
  });
  setTimeout(keepFresh, INTERVAL);
}

document.addEventListener("change", ({ target }) => {
  if (target.id !== "select-all") return;
  for (const box of main.querySelectorAll("tbody [type=checkbox]")) box.checked = target.checked;
});

document.addEventListener("keydown", (event) => {
  const search = main.querySelector("[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input:not([type=checkbox]), select")) return;
  event.preventDefault();
  search.focus();
});

// On a phone, the rows of links scroll sideways.
for (const link of document.querySelectorAll("[aria-current]")) {
  link.parentNode.scrollLeft = link.offsetLeft - (link.parentNode.clientWidth - link.clientWidth) / 2;
}
