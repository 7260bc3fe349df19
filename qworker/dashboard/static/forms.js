// Keeps forms true to what the person meant, through double clicks, Back and Reload.

const main = document.getElementById("main");
const boxes = () => [...main.querySelectorAll("tbody [type=checkbox]")];

// This makes a page that answered a form an ordinary one, so that Back never asks to send it again.
history.replaceState(history.state, "", document.body.dataset.address + location.hash);

// Ticks are remembered by their jobs, since other rows may stand in their places after Back.
function restoreTicks() {
  for (const box of boxes()) box.checked = history.state?.ticks?.includes(box.name) ?? false;
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "select-all") for (const box of boxes()) box.checked = target.checked;
  const ticks = boxes().filter((box) => box.checked).map((box) => box.name);
  history.replaceState({ ticks }, "");
});

// The next page may load between two clicks, and the second would press whatever then stands there.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button, .button")) event.preventDefault();
});

// Only the first click sends. The server would do it once all the same.
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.body.dataset.sent) return event.preventDefault();
  document.body.dataset.sent = "1";
  event.submitter?.setAttribute("aria-busy", "true");
  // The person may stop the browser, and try again.
  setTimeout(allowSending, 5000);
});

function allowSending() {
  delete document.body.dataset.sent;
}

addEventListener("pageshow", ({ persisted }) => {
  // The browser has kept the page as it was, so its figures and its question are old.
  if (persisted) location.reload();
  else restoreTicks();
});

document.addEventListener("keydown", (event) => {
  // It would press the form's first button.
  if (event.key === "Enter" && event.target.type === "checkbox") event.preventDefault();
  const search = main.querySelector("[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input:not([type=checkbox]), select")) return;
  event.preventDefault();
  search.focus();
});

main.querySelector("[aria-invalid]")?.focus();
