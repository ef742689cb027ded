const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rows = data.rows.map((values) => Object.fromEntries(data.keys.map((key, i) => [key, values[i]])));
const getVisitKey = (row) => JSON.stringify([row.patient, row.visit_date]);
const visits = new Map(data.visits.map((visit) => [getVisitKey(visit), visit]));
const MISSING = `The picture is missing. The folder ${data.folder} must stay beside this page.`;

// Text from files only ever goes in through textContent.
function element(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

const address = (file) => `${data.address}/${file}`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const gradeName = (grade) => `${grade} ${data.grades[grade]}`;
const action = (row) => (row.superseded ? "superseded" : row.refer_for === "retake" ? "retake" : row.refer_for ? "refer" : "clear");
const ACTIONS = { refer: "refer", retake: "retake", clear: "not referred", superseded: "no retake needed" };
const headline = (row) => (row.grade === null ? row.status : gradeName(row.grade));

function details(row) {
  const chance = Math.min(99, Math.max(1, Math.round(100 * row.p_referable)));
  return [
    row.grade !== null && `score ${row.score.toFixed(2)}, ${chance}% referable`,
    row.refer_for.includes("oedema") && "signs of macular oedema",
    row.reason,
    [row.patient && `patient ${row.patient}`, row.eye && `${row.eye} eye`, row.visit_date].filter(Boolean).join(", "),
  ].filter(Boolean);
}

function whyNoPicture(row) {
  return row.status === "unreadable" ? "No picture: the file could not be read." : "No picture: the file is not a single photograph.";
}
