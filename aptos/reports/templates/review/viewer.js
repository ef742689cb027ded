const viewer = byId("viewer");
const stage = byId("stage");
const MOST_ZOOM = 4; // Screen pixels for each pixel of the file, or times the fitted size if that is more.
const ZOOM_STEP = 1.5;
const PAN_STEP = 80;
// `x` and `y` are the point of the photograph in the middle of the stage, as shares of its size.
const view = { rows: [], at: 0, width: 3, height: 2, zoom: 1, x: 0.5, y: 0.5 };
const viewed = () => view.rows[view.at];
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const fittedScale = () => Math.min(stage.clientWidth / view.width, stage.clientHeight / view.height);

function layOut() {
  const [width, height] = [view.width, view.height].map((side) => side * fittedScale() * view.zoom);
  const margins = [stage.clientWidth / width, stage.clientHeight / height].map((share) => Math.min(0.5, share / 2));
  view.x = clamp(view.x, margins[0], 1 - margins[0]);
  view.y = clamp(view.y, margins[1], 1 - margins[1]);
  const [left, top] = [stage.clientWidth / 2 - view.x * width, stage.clientHeight / 2 - view.y * height];
  byId("frame").style.cssText = `left: ${left}px; top: ${top}px; width: ${width}px; height: ${height}px`;
}

function pan(right, down) {
  const scale = fittedScale() * view.zoom;
  view.x -= right / (view.width * scale);
  view.y -= down / (view.height * scale);
  layOut();
}

// The point under the pointer stays where it is.
function zoomBy(factor, pointer) {
  const box = stage.getBoundingClientRect();
  const offsets = pointer ? [pointer.clientX - box.x - box.width / 2, pointer.clientY - box.y - box.height / 2] : [0, 0];
  const before = view.zoom;
  view.zoom = clamp(before * factor, 1, MOST_ZOOM * Math.max(1, 1 / fittedScale()));
  pan(...offsets.map((offset) => offset * (1 - view.zoom / before)));
}

function explain(text) {
  Object.assign(byId("absence"), { textContent: text, hidden: !text });
}

// New elements each time, so that one eye's picture is never shown under the next eye's name.
function showPictures(row) {
  const { picture, detail, overlay, ...outlines } = row.files;
  const add = (file, className) => Object.assign(element(byId("frame"), "img", className), { alt: "", src: address(file) });
  byId("frame").replaceChildren();
  explain(picture ? "" : whyNoPicture(row));
  if (!picture) return;
  const images = [picture, detail].filter(Boolean).map((file) => add(file, "photograph"));
  for (const image of images) {
    image.onload = () => {
      if (!image.isConnected) return;
      const finest = images.findLast((one) => one.naturalWidth);
      Object.assign(view, { width: finest.naturalWidth, height: finest.naturalHeight });
      layOut();
    };
    image.onerror = () => {
      if (image.isConnected) explain(MISSING);
      image.remove();
    };
  }
  if (overlay) add(overlay, "mark");
  for (const [kind, file] of Object.entries(outlines)) add(file, "mark " + kind);
}

function show(at) {
  if (!view.rows[at]) return;
  Object.assign(view, { at, zoom: 1 });
  const row = viewed();
  byId("title").textContent = row.image;
  byId("place").textContent = `${at + 1} of ${view.rows.length}`;
  const flag = visits.get(getVisitKey(row))?.flag;
  byId("result").textContent = [`Model: ${headline(row)}, ${ACTIONS[action(row)]}`, ...details(row), flag].filter(Boolean).join("; ");
  byId("previous").disabled = at === 0;
  byId("next").disabled = at === view.rows.length - 1;
  byId("note").value = verdictOf(row).note;
  if (!viewer.contains(document.activeElement) || document.activeElement.disabled) stage.focus();
  showPictures(row);
  showVerdicts();
  layOut();
}

function openViewer(sequence, row) {
  view.rows = sequence;
  viewer.showModal();
  show(sequence.indexOf(row));
}

function markVerdict() {
  const { grade } = verdictOf(viewed());
  for (const button of byId("verdicts").children) button.setAttribute("aria-pressed", Boolean(grade) && button.value === grade);
}

for (const button of byId("verdicts").children) button.onclick = () => setVerdict(viewed(), { grade: button.value });
for (const id of ["red-free", "marks"]) {
  byId(id).onclick = () => byId(id).setAttribute("aria-pressed", byId(id).getAttribute("aria-pressed") !== "true");
}
byId("note").oninput = () => setVerdict(viewed(), { note: byId("note").value });
byId("previous").onclick = () => show(view.at - 1);
byId("next").onclick = () => show(view.at + 1);
byId("in").onclick = () => zoomBy(ZOOM_STEP);
byId("out").onclick = () => zoomBy(1 / ZOOM_STEP);
byId("fit").onclick = () => zoomBy(0);
byId("close").onclick = () => viewer.close();
new ResizeObserver(() => viewer.open && layOut()).observe(stage);

const BUTTONS = { arrowleft: "previous", arrowright: "next", "+": "in", "=": "in", "-": "out", f: "fit", r: "red-free", o: "marks", e: "marks" };
const VERDICTS = { 0: "0", 1: "1", 2: "2", 3: "3", 4: "4", u: "ungradable", delete: "", backspace: "" };
const MOVES = { arrowleft: [1, 0], arrowright: [-1, 0], arrowup: [0, 1], arrowdown: [0, -1] };

function viewerKey(event) {
  const key = event.key.toLowerCase();
  if (event.target === byId("note")) {
    if (!["enter", "escape"].includes(key) || event.isComposing) return;
    stage.focus();
  } else if (key in MOVES && (event.shiftKey || !(key in BUTTONS))) pan(...MOVES[key].map((sign) => sign * PAN_STEP));
  else if (key in BUTTONS) byId(BUTTONS[key]).click();
  else if (key in VERDICTS) setVerdict(viewed(), { grade: VERDICTS[key] });
  else if (key === "n") byId("note").focus();
  else return;
  event.preventDefault();
}

// One pointer drags the photograph, and two pinch it.
const pointers = new Map();
const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
stage.onpointerdown = (event) => {
  pointers.set(event.pointerId, event);
  stage.setPointerCapture(event.pointerId);
};
stage.onpointerup = stage.onpointercancel = (event) => pointers.delete(event.pointerId);
stage.onpointermove = (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((one) => one !== event);
  if (other) zoomBy(apart(event, other) / (apart(last, other) || 1), other);
  else pan(event.clientX - last.clientX, event.clientY - last.clientY);
};
stage.ondblclick = (event) => zoomBy(view.zoom > 1 ? 0 : 3, event);
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomBy(ZOOM_STEP ** clamp(-event.deltaY / 100, -1, 1), event);
}, { passive: false });
