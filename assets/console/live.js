// Keeps each `data-live="URL"` element as the server would render it now. Asking again and again
// needs no connection to one replica, and passes the same checks as any other request.
const EVERY_MS = 3000;
const FOCUSABLE = "a, button, summary";

const trouble = Object.assign(document.createElement("div"), { role: "status" });

function report(problem) {
  if (trouble.textContent === problem) return;
  trouble.className = problem && "callout waiting offline";
  trouble.textContent = problem;
}

/** Two lists may hold the same link. */
function identityOf(control) {
  return `${control.closest("[id]").id} ${control.outerHTML}`;
}

/** Focus stays on the same control. If that is gone, no other control takes its place. */
function replace(region, markup) {
  const focused = region.contains(document.activeElement) && identityOf(document.activeElement);
  region.innerHTML = markup;
  if (!focused) return;
  const same = [...region.querySelectorAll(FOCUSABLE)].find((one) => identityOf(one) === focused);
  region.tabIndex = -1;
  (same ?? region).focus({ preventScroll: true });
}

async function refresh(region) {
  const headers = { "If-None-Match": region.dataset.stamp };
  const signal = AbortSignal.timeout(20_000);
  const response = await fetch(region.dataset.live, { headers, signal, redirect: "manual" });
  if (response.status === 304) return "";
  if (response.status >= 500) throw new Error(response.statusText);
  if (!response.ok) return "This page no longer updates. Reload it to see why.";
  replace(region, await response.text());
  region.dataset.stamp = response.headers.get("ETag");
  return "";
}

async function follow(region) {
  const unreachable = () => "Sayso does not answer, so this page may be out of date. Trying again…";
  if (!document.hidden) report(await refresh(region).catch(unreachable));
  setTimeout(follow, EVERY_MS, region);
}

for (const region of document.querySelectorAll("[data-live]")) {
  document.querySelector("main").append(trouble);
  setTimeout(follow, EVERY_MS, region);
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(except);
}
document.addEventListener("click", ({ target }) => closeMenus(target));
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  document.activeElement.closest(".menu")?.querySelector("summary").focus();
  closeMenus(null);
});
