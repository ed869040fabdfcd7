// A picture with boxes and regions to point at. All places are shares of its sides.
const DRAG_PIXELS = 5;
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function add(parent, tag, className) {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }));
}

function place(element, [x0, y0, x1, y1]) {
  const shares = { left: x0, top: y0, width: x1 - x0, height: y1 - y0 };
  for (const [name, share] of Object.entries(shares)) element.style[name] = `${100 * share}%`;
}

function spanned([x0, y0], [x1, y1]) {
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}

// In a crowd, a caption that would run into another waits until its box is pointed at.
function thinOut(marks) {
  const shown = [];
  const chosenFirst = (a, b) => b.matches(".xailab-chosen") - a.matches(".xailab-chosen");
  for (const mark of [...marks.querySelectorAll("button")].sort(chosenFirst)) {
    const a = mark.firstChild.getBoundingClientRect();
    const meets = (b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    if (!mark.classList.toggle("xailab-crowded", shown.some(meets))) shown.push(a);
  }
}

function render({ model, el }) {
  const frame = add(el, "div", "xailab-frame");
  const stage = add(frame, "div", "xailab-stage");
  const [image, marks] = [add(stage, "img", ""), add(stage, "div", "")];
  const [band, cursor] = [add(stage, "div", "xailab-band"), add(stage, "div", "xailab-cursor")];
  const tip = add(frame, "div", "xailab-tip");
  Object.assign(stage, { tabIndex: 0, role: "group" });
  Object.assign(image, { alt: "", draggable: false });
  tip.role = "status";
  let labels = null, path = null, corner = null, at = [0.5, 0.5];

  const follow = (names, draw) => {
    for (const name of names) model.on(`change:${name}`, draw);
    draw();
  };
  follow(["aspect", "title", "tool"], () => {
    const [width, height] = model.get("size");
    frame.style.width = `${width}px`;
    stage.style.width = `${Math.min(width, height * model.get("aspect"))}px`;
    stage.style.aspectRatio = model.get("aspect");
    frame.style.minHeight = model.get("tool") === "box" ? "" : `${height}px`;
    stage.ariaLabel = model.get("title");
    stage.dataset.tool = model.get("tool");
  });
  follow(["image"], () => {
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(new Blob([model.get("image")], { type: "image/jpeg" }));
  });
  follow(["labels"], async () => {
    const content = model.get("labels");
    if (!content.byteLength) return void (labels = null);
    const bitmap = await createImageBitmap(new Blob([content]));
    const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
    context.drawImage(bitmap, 0, 0);
    labels = context.getImageData(0, 0, bitmap.width, bitmap.height);
  });
  follow(["marks"], () => {
    const focused = [...marks.children].indexOf(document.activeElement);
    marks.replaceChildren();
    model.get("marks").forEach(({ box, text, look }, index) => {
      const mark = add(marks, text ? "button" : "div", `xailab-mark xailab-${look}`);
      place(mark, box);
      // A small box must not lie under a big one.
      mark.style.zIndex = Math.round(100 * (1 - (box[2] - box[0]) * (box[3] - box[1])));
      if (!text) return;
      add(mark, "span", "").textContent = text;
      mark.dataset.index = index;
      mark.ariaPressed = look === "chosen";
      mark.onclick = (event) => event.detail || model.send({ mark: index });
    });
    marks.children[focused]?.focus();
    thinOut(marks);
  });
  const resizes = new ResizeObserver(() => thinOut(marks));
  resizes.observe(stage);

  const pointOf = (event) => {
    const { left, top, width, height } = stage.getBoundingClientRect();
    const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
    return shares.map((share) => Math.min(0.999, Math.max(0, share)));
  };
  const regionAt = ([x, y]) => {
    if (!labels) return -1;
    const start = 4 * (Math.floor(y * labels.height) * labels.width + Math.floor(x * labels.width));
    return labels.data[start] + 256 * labels.data[start + 1] - 1;
  };
  const hover = (point, from) => {
    tip.textContent = model.get("tips")[regionAt(point)] ?? "";
    band.hidden = !from || model.get("tool") !== "box";
    if (from) place(band, spanned(from, point));
  };
  const act = (points, mark) => {
    const [first, last] = [points[0], points.at(-1)];
    const length = Math.hypot(last[0] - first[0], last[1] - first[1]) * stage.clientWidth;
    band.hidden = true;
    if (model.get("tool") === "paint") model.send({ stroke: points });
    else if (model.get("tool") === "box" && length > DRAG_PIXELS) model.send({ box: spanned(first, last) });
    else if (mark) model.send({ mark: Number(mark.dataset.index) });
    else if (regionAt(last) >= 0) model.send({ region: regionAt(last) });
  };
  band.hidden = true;
  stage.onpointerdown = (event) => {
    if (event.button) return;
    path = { points: [pointOf(event)], mark: event.target.closest("button") };
    stage.setPointerCapture(event.pointerId);
  };
  stage.onpointermove = (event) => {
    path?.points.push(pointOf(event));
    hover(pointOf(event), path?.points[0]);
  };
  stage.onpointerup = () => {
    if (path) act(path.points, path.mark);
    path = null;
  };
  stage.onpointerleave = () => (tip.textContent = "");

  // The arrows move a cursor, and Enter clicks or sets a box's corner.
  place(cursor, [...at, ...at]);
  stage.onkeydown = (event) => {
    if (event.target !== stage || !(event.key in KEYS || event.key === "Enter")) return;
    event.preventDefault();
    if (event.key !== "Enter") {
      at = at.map((share, axis) => Math.min(0.999, Math.max(0, share + 0.02 * KEYS[event.key][axis])));
      place(cursor, [...at, ...at]);
      hover(at, corner);
    } else if (model.get("tool") === "box" && !corner) {
      corner = at;
    } else {
      act([corner ?? at, at]);
      corner = null;
    }
  };

  // Otherwise JupyterLab takes the arrows and Enter for itself, anywhere in the explorer.
  const keepKeys = ({ target }) => {
    if (target.closest?.(".xailab")) target.setAttribute("data-lm-suppress-shortcuts", "true");
  };
  document.addEventListener("focusin", keepKeys);
  return () => {
    document.removeEventListener("focusin", keepKeys);
    resizes.disconnect();
  };
}

export default { render };
