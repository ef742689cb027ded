const PAGE = 48;
const controls = [...byId("filters").querySelectorAll("input, select")];
const cards = new Map();
const SECTIONS = { refer: "To refer", doubt: "Nearest to the referral point first", retake: "Retakes", clear: "Not referred", superseded: "Not graded, with no retake needed" };
const STATUSES = {
  refer: (row) => action(row) === "refer",
  retake: (row) => action(row) === "retake",
  clear: (row) => action(row) === "clear",
  superseded: (row) => row.superseded,
  new: (row) => row.new,
  reviewed: isReviewed,
  waiting: (row) => !isReviewed(row),
};
// The rows that pass the filters, in order, and the heading that stands before some of them.
let matching = [];
let headings = new Map();

function setPicture(image) {
  const { picture, overlay } = image.dataset;
  image.src = address((byId("evidence")?.checked && overlay) || picture);
}

function addCard(row) {
  headings.get(row)?.(element(byId("cards"), "h2"));
  const card = element(byId("cards"), "figure", "card " + action(row));
  const button = element(card, "button");
  button.onclick = () => openViewer(matching, row);
  const { picture, detail, overlay = "", ...outlines } = row.files;
  if (picture) {
    const image = Object.assign(element(button, "img"), { loading: "lazy", alt: "Photograph " + row.image });
    image.onerror = () => button.replaceChildren(element(button, "div", "blank", MISSING));
    Object.assign(image.dataset, { picture, overlay });
    setPicture(image);
    for (const [kind, file] of Object.entries(outlines)) {
      Object.assign(element(button, "img", "outline " + kind), { loading: "lazy", alt: "", src: address(file) });
    }
  } else {
    element(button, "div", "blank", whyNoPicture(row));
  }
  const caption = element(card, "figcaption");
  element(caption, "span", "tag", ACTIONS[action(row)]);
  element(caption, "b", "", headline(row));
  element(caption, "div", "name", row.image);
  for (const line of details(row)) element(caption, "div", "quiet", line);
  cards.set(row, { button, verdict: element(caption, "div", "verdict", describeVerdict(row)) });
}

function showMore() {
  matching.slice(cards.size, cards.size + PAGE).forEach(addCard);
  byId("more").hidden = cards.size >= matching.length;
}

function showVerdicts() {
  for (const [row, { verdict }] of cards) verdict.textContent = describeVerdict(row);
  Object.assign(byId("download"), { textContent: `Download ${counted(verdicts.size, "review")}`, disabled: !verdicts.size });
  if (viewer.open) markVerdict();
}

function fillVisitHeading(heading, row, shownCount) {
  const visit = visits.get(getVisitKey(row));
  heading.textContent = visit ? [`Patient ${visit.patient}`, visit.visit_date].filter(Boolean).join(", ") : "Patient unknown";
  if (!visit) return;
  const eyes = ["left", "right"].filter((side) => visit[`${side}_grade`] !== null);
  const grades = eyes.map((side) => `${side} eye ${gradeName(visit[`${side}_grade`])}`);
  const part = shownCount < visit.images && `${shownCount} of ${visit.images} images shown`;
  element(heading, "small", "", [ACTIONS[action(visit)], ...grades, part].filter(Boolean).join("; "));
  if (visit.flag) element(heading, "small", "flag", visit.flag);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
  return groups;
}

// Each group of rows with a function that fills in its heading. `rows` come most urgent first.
function arrange(found) {
  const byDoubt = byId("order").value === "doubt";
  const certainty = (row) => (row.score === null ? Number.MAX_VALUE : Math.abs(row.score - data.referral));
  if (byDoubt) found.sort((one, other) => certainty(one) - certainty(other));
  if (byId("grouped").checked) {
    // A row whose patient is unknown stands alone, so that an urgent one is not buried at the end.
    const groups = [...groupBy(found, (row) => (row.patient ? getVisitKey(row) : row)).values()];
    return groups.map((own) => [
      own.sort((one, other) => one.eye.localeCompare(other.eye)),
      (heading) => fillVisitHeading(heading, own[0], own.length),
    ]);
  }
  const groups = groupBy(found, (row) => (byDoubt && row.score !== null ? "doubt" : action(row)));
  return Object.keys(SECTIONS).filter((key) => groups.has(key)).map((key) => [
    groups.get(key),
    (heading) => (heading.textContent = `${SECTIONS[key]}: ${counted(groups.get(key).length, "image")}`),
  ]);
}

function filter() {
  const [grade, status, patient, file] = ["grade", "status", "patient", "file"].map((id) => byId(id).value.trim().toLowerCase());
  const exact = rows.some((row) => patient && row.patient.toLowerCase() === patient);
  const groups = arrange(rows.filter((row) =>
    (!grade || String(row.grade) === grade) &&
    (!status || (STATUSES[status]?.(row) ?? row.status === status)) &&
    (exact ? row.patient.toLowerCase() === patient : row.patient.toLowerCase().includes(patient)) &&
    row.image.toLowerCase().includes(file)));
  matching = groups.flatMap(([own]) => own);
  // Neighbours without a patient share one heading.
  const joins = ([own], at) => byId("grouped").checked && at && !own[0].patient && !groups[at - 1][0][0].patient;
  headings = new Map(groups.filter((group, at) => !joins(group, at)).map(([own, fill]) => [own[0], fill]));
  byId("count").textContent = `${matching.length.toLocaleString("en")} of ${counted(rows.length, "image")}`;
  byId("cards").replaceChildren();
  cards.clear();
  if (!matching.length) element(byId("cards"), "p", "quiet", "No image passes these filters.");
  showMore();
}

function showTotals() {
  const count = (status) => rows.filter(STATUSES[status]).length.toLocaleString("en");
  const referredCount = data.visits.filter((visit) => visit.refer_for).length;
  const patientCount = new Set(data.visits.map((visit) => visit.patient)).size;
  const patientsAndVisits = counted(patientCount, "patient") + (visits.size > patientCount ? ` at ${counted(visits.size, "visit")}` : "");
  const totals = [
    counted(rows.length, "image"),
    `${count("refer")} to refer for disease`,
    `${count("retake")} for a retake`,
    `${count("clear")} not referred`,
    rows.some(STATUSES.superseded) && `${count("superseded")} not graded, with no retake needed`,
    !rows.every(STATUSES.new) && `${count("new")} new this time`,
    visits.size && `${patientsAndVisits}, ${referredCount.toLocaleString("en")} to refer or to retake`,
  ];
  for (const total of totals.filter(Boolean)) element(byId("totals"), "li", "", total);
}

// The filters live in the address, so they survive a reload.
const valueOf = (control) => (control.type === "checkbox" ? String(control.checked) : control.value);
const defaults = controls.map(valueOf);

function saveFilters() {
  const changed = controls.filter((control, at) => valueOf(control) !== defaults[at]);
  history.replaceState(null, "", "#" + new URLSearchParams(changed.map((control) => [control.id, valueOf(control)])));
}

function loadFilters() {
  const saved = new URLSearchParams(location.hash.slice(1));
  controls.forEach((control, at) => {
    const value = saved.get(control.id) ?? defaults[at];
    control.type === "checkbox" ? (control.checked = value === "true") : (control.value = value);
  });
  filter();
}

byId("filters").onsubmit = (event) => event.preventDefault();
byId("filters").oninput = (event) => {
  saveFilters();
  if (event.target.classList.contains("layer")) return document.querySelectorAll("#cards img:first-child").forEach(setPicture);
  filter();
  scrollTo(0, 0);
};
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (viewer.open) viewerKey(event);
  else if (event.key.toLowerCase() === "e" && event.target.type !== "search") byId("evidence")?.click();
};
viewer.onclose = () => {
  while (!cards.has(viewed()) && cards.size < matching.length) showMore();
  cards.get(viewed())?.button.focus();
};
byId("more").onclick = showMore;
byId("download").onclick = downloadVerdicts;
onhashchange = loadFilters;
onstorage = () => {
  loadVerdicts();
  showVerdicts();
};
history.scrollRestoration = "manual";
loadVerdicts();
showTotals();
loadFilters();
showVerdicts();
new IntersectionObserver((seen) => seen.at(-1).isIntersecting && showMore(), { rootMargin: "600px" }).observe(byId("more"));
