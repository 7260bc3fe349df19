// Fetches the page again and patches it in place, so that focus, scrolling and typed text stay.

const INTERVAL = 2000;
const main = document.getElementById("main");
const toggle = document.getElementById("live");
const trouble = document.getElementById("trouble");

// On a touch screen, what was tapped last would count as pointed at.
const hasPointer = matchMedia("(hover: hover)").matches;

const keyOf = (node) => node.getAttribute?.("data-key") ?? null;

// While this is true, figures change but nothing comes, goes or moves.
let isHolding = false;
let hasHeldBack = false;

function isAimedAt() {
  const isPointedAt = hasPointer && main.querySelector("table:hover, .actions:hover");
  return Boolean(isPointedAt || main.querySelector("tbody input:checked"));
}

// Text must not change under a selection, nor a button under the pointer.
function isInUse(node) {
  if (hasPointer && node.matches?.(".actions:hover")) return true;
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
  const holds = isHolding && old.matches("main, .card, #selection, #results, tbody");
  for (const node of spare) {
    // What has gone stays, dimmed, while it is held or has the focus.
    const isFocused = node.nodeName === "TR" && node.contains(document.activeElement);
    if (!(holds || isFocused)) node.remove();
    else if (node.classList) node.classList.add("gone");
  }
  if (holds) {
    const elements = children.filter((child) => child.nodeType === Node.ELEMENT_NODE);
    hasHeldBack ||= elements.some((child, place) => child !== old.children[place]);
    return;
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
  if (!response.ok) return page.getElementById("reason")?.textContent ?? "You may be signed out. Reload the page.";
  if (page.querySelector("[data-more]")) return "The search has become too long to repeat. Reload the page.";
  // A form that is on its way stays as it was sent.
  if (document.body.dataset.sent) return "";
  const focused = document.activeElement;
  [isHolding, hasHeldBack] = [isAimedAt(), false];
  for (const id of ["pages", "main"]) patch(document.getElementById(id), page.getElementById(id));
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  document.title = page.title;
  toggle.textContent = toggle.classList.contains("off") ? "Frozen" : hasHeldBack ? "Rows held" : "Live";
  return "";
}

function showTrouble(problem) {
  const text = `Not up to date: ${problem}`;
  if (trouble.textContent !== text) trouble.textContent = text;
  trouble.hidden = !problem || main.dataset.code === "503";
  toggle.classList.toggle("failed", Boolean(problem));
}

async function keepFresh() {
  const began = performance.now();
  if (!document.hidden && !toggle.classList.contains("off")) {
    // A Redis that hangs gives no error for a while.
    const warning = setTimeout(showTrouble, 2 * INTERVAL, "The dashboard is slow to answer.");
    showTrouble(await refresh().catch(() => "The dashboard does not answer."));
    clearTimeout(warning);
  }
  // A costly page is fetched less often, so that watching never weighs on Redis.
  setTimeout(keepFresh, Math.min(Math.max(INTERVAL, 10 * (performance.now() - began)), 15000));
}

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    toggle.textContent = toggle.classList.toggle("off") ? "Frozen" : "Live";
  });
  if (main.dataset.code === "400" || main.querySelector("[data-more]")) {
    toggle.click();
    toggle.disabled = true;
    toggle.title = "Reload the page to bring it up to date";
  }
  setTimeout(keepFresh, INTERVAL);
}

// On a phone, the rows of links scroll sideways.
for (const link of document.querySelectorAll("[aria-current]")) {
  link.parentNode.scrollLeft = link.offsetLeft - (link.parentNode.clientWidth - link.clientWidth) / 2;
}
