// Sends a file piece by piece, each when asked for: one big message would drop the kernel's socket.
const PIECE = 1 << 20;

function render({ model, el }) {
  const input = Object.assign(document.createElement("input"), { type: "file", accept: "image/*", hidden: true });
  const button = Object.assign(document.createElement("button"), { textContent: "Your photo" });
  button.className = "jupyter-button jupyter-widgets widget-button xailab-upload";
  el.append(input, button);
  let file = null;

  const send = async (start) => {
    const piece = await file.slice(start, start + PIECE).arrayBuffer();
    button.textContent = `${Math.round((100 * start) / (file.size || 1))}%`;
    model.send({ name: file.name, size: file.size, start }, undefined, [piece]);
  };
  button.onclick = () => input.click();
  input.onchange = () => {
    [file] = input.files;
    // So that choosing the same file again is a change too.
    input.value = "";
    if (file) send(0);
  };
  model.on("msg:custom", ({ next }) => {
    if (file && next) return send(next);
    file = null;
    button.textContent = "Your photo";
  });
}

export default { render };
