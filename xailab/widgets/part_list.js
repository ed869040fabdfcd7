// A row for each part: a switch, a slider, and its value as a bar with a whisker.
function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function render({ model, el }) {
  const list = add(el, "div", { className: "xailab-parts" });
  let rows = [];

  const set = (index, presence) => {
    model.set("presence", model.get("presence").with(index, presence));
    model.save_changes();
  };
  const showPresence = () =>
    rows.forEach(({ toggle, slider }, index) => {
      slider.value = model.get("presence")[index];
      toggle.checked = model.get("presence")[index] > 0;
    });
  const showBars = () =>
    rows.forEach(({ bar, whisker, number }, index) => {
      const shown = model.get("bars")[index];
      for (const [element, span] of [[bar, shown?.bar], [whisker, shown?.whisker]]) {
        element.hidden = !span;
        if (span) element.style.inset = `auto ${100 - span[1]}% auto ${span[0]}%`;
      }
      bar.style.background = shown?.colour;
      number.textContent = shown?.text ?? "";
    });
  const showRows = () => {
    list.replaceChildren();
    rows = model.get("names").map((name, index) => {
      const row = add(list, "div", { className: "xailab-part" });
      const label = add(row, "label", { title: name });
      const hidden = !model.get("editable");
      const toggle = add(label, "input", { type: "checkbox", hidden });
      label.append(name);
      const range = { type: "range", min: 0, max: 1, step: 0.05, hidden };
      const slider = add(row, "input", { ...range, ariaLabel: `Presence of ${name}` });
      toggle.onchange = () => set(index, Number(toggle.checked));
      slider.onchange = () => set(index, Number(slider.value));
      const track = add(row, "div");
      const [bar, whisker] = [add(track, "i"), add(track, "u")];
      return { toggle, slider, bar, whisker, number: add(row, "span") };
    });
    showPresence();
    showBars();
  };
  model.on("change:names", showRows);
  model.on("change:presence", showPresence);
  model.on("change:bars", showBars);
  showRows();
}

export default { render };
