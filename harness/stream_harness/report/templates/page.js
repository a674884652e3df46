"use strict";
// Text from a stream reaches the page only as text nodes.

const CASES_AT_ONCE = 50;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const { texts = [], ...data } = JSON.parse(byId("data")?.textContent ?? "{}");
const findings = (data.findings ?? []).map(([id, smallest, events]) => ({ id, smallest, events }));
const cases = (data.cases ?? []).map(([name, outcome, reason, found]) => ({
  name,
  outcome: texts[outcome],
  reason: texts[reason],
  findings: found.map((at) => findings[at]),
}));
const failedFirst = ["failed", "inconclusive", "passed", "skipped"];
cases.sort((a, b) => failedFirst.indexOf(a.outcome) - failedFirst.indexOf(b.outcome));

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const linkTo = ({ id }) => Object.assign(element("a", "", id), { href: `#${encodeURI(id)}` });

/** Fills a <details> when it is first opened. */
function onOpen(details, content) {
  details.addEventListener("toggle", () => details.append(...content()), { once: true });
  return details;
}

function eventTables(finding) {
  return finding.events.map(([title, rows]) => {
    const lines = rows.map((row) => {
      const cells = row.map((text) => element("td", "", texts[text]));
      const isPlain = ["", "received"].includes(texts[row[2]]);
      return element("tr", isPlain ? "" : "odd", ...cells);
    });
    const table = lines.length ? element("table", "events", ...lines) : element("p", "dim", "No event.");
    return element("div", "", element("h3", "", texts[title]), table);
  });
}

function detailsOfCase({ name, reason, findings: found }) {
  const own = found.find((finding) => finding.smallest === name && finding.events);
  const other = found.find((finding) => finding.events);
  const parts = found.map((finding) => element("p", "", linkTo(finding)));
  if (reason) parts.push(element("p", "", reason));
  if (!own && other) {
    const note = "A run keeps the events of each finding's smallest case. These are from ";
    parts.push(element("p", "dim", note, element("code", "", other.smallest)));
  }
  if (own ?? other) parts.push(...eventTables(own ?? other));
  return parts.length ? parts : [element("p", "dim", "No rule was broken.")];
}

let casesShown = CASES_AT_ONCE;
function showCases() {
  if (!byId("case-list")) return;
  const [outcome, words] = [byId("case-outcome").value, wordsIn(byId("case-word"))];
  const textOf = (entry) => [entry.name, entry.reason, ...entry.findings.map(({ id }) => id)].join(" ");
  const matching = cases.filter(
    (entry) => (!outcome || entry.outcome === outcome) && hasAll(textOf(entry), words),
  );
  const rows = matching.slice(0, casesShown).map((entry) => {
    const pill = element("span", `pill ${entry.outcome}`, entry.outcome);
    const summary = element("summary", "", pill, element("code", "", entry.name));
    return onOpen(element("details", "case", summary), () => detailsOfCase(entry));
  });
  byId("case-list").replaceChildren(...rows);
  byId("case-count").textContent = `${rows.length} of ${matching.length} shown`;
  byId("more-cases").hidden = rows.length === matching.length;
}

const wordsIn = (input) => input.value.toLowerCase().split(/\s+/).filter(Boolean);
const hasAll = (text, words) => words.every((word) => text.toLowerCase().includes(word));

function showBugs() {
  if (!byId("bug-filters")) return;
  const chosen = all("select", byId("bug-filters")).filter((select) => select.value);
  const isChosen = (row) => chosen.every((select) => row.dataset[select.name] === select.value);
  const cards = all(".card.bug");
  for (const card of cards) {
    const text = all(".searched", card).map((part) => part.textContent).join(" ");
    card.hidden = !(all("[data-rule]", card).some(isChosen) && hasAll(text, wordsIn(byId("bug-word"))));
  }
  const shown = cards.filter((card) => !card.hidden).length;
  byId("bug-count").textContent = `${shown} of ${cards.length} shown`;
}

function followLink() {
  let target;
  try {
    target = byId(decodeURIComponent(location.hash.slice(1)));
  } catch {
    return;
  }
  const card = target?.closest(".card");
  if (!card) return;
  if (card.hidden) {
    byId("bug-filters").reset();
    showBugs();
  }
  card.open = true;
  all(".linked").forEach((row) => row.classList.remove("linked"));
  target.classList.add("linked");
  card.scrollIntoView();
}

async function copy(button, source) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    source.closest("details").open = true;
    getSelection().selectAllChildren(source);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
}

function save(name, source) {
  const href = URL.createObjectURL(new Blob([source.textContent], { type: "application/octet-stream" }));
  Object.assign(element("a", ""), { href, download: name }).click();
}

document.addEventListener("click", ({ target }) => {
  const source = target.closest(".handover")?.querySelector("pre");
  if ("copy" in target.dataset) copy(target, source);
  else if (target.dataset.save) save(target.dataset.save, source);
  else if (target.dataset.cases) {
    byId("case-filters").reset();
    byId("case-word").value = target.dataset.cases;
    showCases();
    byId("cases").scrollIntoView();
  } else if (target.id === "more-cases") {
    casesShown *= 4;
    showCases();
  } else if (target.hash && target.hash === location.hash) followLink();
});
document.addEventListener("submit", (event) => event.preventDefault());
byId("bug-filters")?.addEventListener("input", showBugs);
byId("case-filters")?.addEventListener("input", showCases);
for (const details of all("[data-events]")) {
  onOpen(details, () => eventTables(findings.find(({ id }) => id === details.dataset.events)));
}
addEventListener("hashchange", followLink);
document.body.classList.add("scripted");
showBugs();
showCases();
followLink();
