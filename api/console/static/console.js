"use strict";
// Pages work as links and forms. This adds keys, answers shown in place, and live updates.

const POLL_MS = 1000;
const FIELDS = "input, textarea, select";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

async function ask(address, options) {
  const response = await fetch(address, { ...options, headers: { "X-Fragment": "1" } });
  const html = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, nodes: [...html.body.childNodes], html };
}

function unreachable() {
  const notice = document.createElement("p");
  notice.className = "notice bad";
  notice.textContent = "The server did not answer. It is safe to try again.";
  return { nodes: [notice] };
}

function enhance(root) {
  const local = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hour12: false };
  for (const time of all("time", root)) {
    const date = new Date(time.dateTime);
    const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    time.textContent = date.toLocaleString([], { ...local, year });
  }
  for (const item of all("[data-item]", root)) item.tabIndex = -1;
  for (const link of all("[data-failing]", root)) {
    document.getElementById(link.dataset.failing)?.classList.add("failing");
  }
  for (const part of all("[data-load]", root)) {
    const address = part.dataset.load;
    delete part.dataset.load;
    part.ariaBusy = "true";
    ask(address).catch(unreachable).then(({ nodes }) => {
      part.replaceChildren(...nodes);
      part.ariaBusy = null;
      enhance(part);
    });
  }
}

// Forms

let isEdited = false;
addEventListener("input", ({ target }) => (isEdited ||= Boolean(target.closest("[data-draft]"))));
addEventListener("beforeunload", (event) => isEdited && event.preventDefault());

function go(address) {
  const next = new URL(address, location);
  const isHere = next.pathname + next.search === location.pathname + location.search;
  isEdited = false;
  if (!isHere) return location.assign(next);
  history.replaceState(null, "", next);
  location.reload();
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post" || "download" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const { response, nodes } = await ask(form.action, { method: "POST", body }).catch(unreachable);
  if (response?.status === 204) return go(response.headers.get("Location"));
  form.ariaBusy = null;
  const place = document.getElementById(form.dataset.into) ?? form.querySelector("[data-result]");
  if (!place) return location.reload();
  place.replaceChildren(...nodes);
  place.scrollIntoView({ block: "nearest" });
  enhance(place);
});

function describeTool(select) {
  const { input, about, schema } = select.selectedOptions[0].dataset;
  select.form.elements.input.value = input;
  select.form.querySelector("summary").textContent = about || "Schema of its input";
  select.form.querySelector("pre").textContent = schema;
}

addEventListener("change", ({ target }) => {
  if (target.matches("[data-tools]")) describeTool(target);
  if (target.matches(".filters select")) target.form.requestSubmit();
});

// Keys

function move(by) {
  const items = all("[data-item]");
  const at = items.indexOf(document.activeElement.closest("[data-item]"));
  const inView = items.find((item) => item.getBoundingClientRect().top >= 0);
  const next = at < 0 ? inView : items[at + by];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

function press(key) {
  // A key that belongs to an item acts only on the one in focus, so no lesson is approved unseen.
  const item = document.activeElement.closest("[data-item]");
  const bound = all("[data-key]").filter((control) => control.dataset.key === key);
  const control = bound.find((one) => [item, null].includes(one.closest("[data-item]")));
  if (control?.matches(FIELDS)) control.focus();
  else control?.click();
  return Boolean(control);
}

let prefix = "";
addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target.matches(FIELDS)) {
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) target.form.querySelector("button")?.click();
    if (key === "Escape") target.closest("[data-item]")?.focus() ?? target.blur();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || key === "Shift") return;
  const chord = prefix + key;
  prefix = chord === "g" ? "g " : "";
  if (chord === "j" || chord === "k") move(chord === "j" ? 1 : -1);
  else if (chord === "Enter" && target.matches("[data-item]")) target.querySelector("a")?.click();
  else if (!event.repeat && press(chord)) event.preventDefault();
});

// Live updates

const sources = new WeakMap();

function remember(region) {
  for (const child of region.children) sources.set(child, child.outerHTML);
}

// What has not changed stays in place, with its focus, selection and scroll position.
function update(region, fresh) {
  remember(fresh);
  // A part that loads keeps its old content until the new has come.
  const loaded = all("[id][data-load]", fresh).map((part) => [part, document.getElementById(part.id)]);
  const kept = new Map([...region.children].map((child) => [sources.get(child), child]));
  const wanted = [...fresh.children].map((child) => kept.get(sources.get(child)) ?? child);
  for (const [part, old] of loaded) if (wanted.includes(part)) part.replaceChildren(...old.childNodes);
  for (const child of [...region.children]) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, at) => {
    if (region.children[at] !== child) region.insertBefore(child, region.children[at] ?? null);
  });
  enhance(region);
}

async function watch() {
  if (!document.hidden) {
    const { response, html } = await ask(location.href).catch(() => ({}));
    if (response?.status === 401) return location.reload();
    if (response?.ok) {
      if (!html.querySelector("[data-watch]")) return location.reload();
      const regions = all("[data-live]:not(:has([aria-busy]))");
      for (const region of regions) update(region, html.getElementById(region.id));
    }
  }
  setTimeout(watch, POLL_MS);
}

all("[data-live]").forEach(remember);
all("[data-tools]").forEach(describeTool);
enhance(document);
if (document.querySelector("[data-watch]")) setTimeout(watch, POLL_MS);

const step = new URLSearchParams(location.search).get("step");
const aimedAt = document.getElementById(location.hash.slice(1) || `step-${step}`);
if (aimedAt?.id === "play") addEventListener("load", () => aimedAt.querySelector("select")?.focus());
else aimedAt?.focus();
