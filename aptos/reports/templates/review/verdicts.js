// A reviewer's grades and notes. Each is stored under its photograph's hash, so it outlasts this
// page, follows a file that is moved, and never passes to another photograph of the same name.
const STORED = "aptos-review-1 ";
const keyOf = (row) => STORED + (row.status === "unreadable" ? `${data.batch} ${row.image}` : row.sha256);
const verdicts = new Map();

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    byId("unsaved").hidden = false;
    byId("viewer").querySelector("header").append(byId("unsaved").cloneNode(true));
    withStorage = () => {};
    onbeforeunload = (event) => verdicts.size && event.preventDefault();
  }
}

function loadVerdicts() {
  withStorage((storage) => {
    verdicts.clear();
    for (const row of rows) {
      const stored = storage.getItem(keyOf(row));
      if (stored) verdicts.set(keyOf(row), JSON.parse(stored));
    }
  });
}

const isReviewed = (row) => verdicts.has(keyOf(row));
const verdictOf = (row) => verdicts.get(keyOf(row)) ?? { grade: "", note: "" };

function setVerdict(row, change) {
  const verdict = { ...verdictOf(row), ...change };
  const empty = !verdict.grade && !verdict.note;
  empty ? verdicts.delete(keyOf(row)) : verdicts.set(keyOf(row), verdict);
  withStorage((storage) => (empty ? storage.removeItem(keyOf(row)) : storage.setItem(keyOf(row), JSON.stringify(verdict))));
  showVerdicts();
}

function describeVerdict(row) {
  const { grade, note } = verdictOf(row);
  return [grade && `Your grade: ${grade === "ungradable" ? grade : gradeName(grade)}`, note && `Note: ${note}`].filter(Boolean).join(". ");
}

// As in the predictions: no spreadsheet may take text for a formula.
function cell(text, guard = "'") {
  return `"${(/^\s*[=+\-@]|^[\t\r]/.test(text) ? guard + text : text).replaceAll('"', '""')}"`;
}

function downloadVerdicts() {
  const lines = rows.filter(isReviewed).map((row) => {
    const { grade, note } = verdictOf(row);
    return [cell(row.image, "./"), grade, cell(note), cell(row.patient), row.eye, row.sha256].join(",");
  });
  const text = [`image,grade,note,patient,eye,${data.reviewed}`, ...lines, ""].join("\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "corrections.csv" }).click();
}
