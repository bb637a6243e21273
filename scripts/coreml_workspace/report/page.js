// What the pages share. All of it sets text, never markup.
const data = JSON.parse(document.getElementById("data").textContent);

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(
    Object.assign(document.createElement(tag), { textContent: text, className }));
}

function addList(parent, lines, className = "") {
  if (!lines.length) return;
  const list = add(parent, "ul", "", className);
  for (const line of lines) add(list, "li", line);
}

function addDiff(parent, diff) {
  const block = add(parent, "pre");
  for (const line of diff.split("\n"))
    add(block, "span", line + "\n", { "+": "good", "-": "bad", "@": "faint" }[line[0]] ?? "");
}

// A row whose body is made when it is first opened. Returns its title.
function addFold(parent, fill) {
  const row = add(parent, "details");
  row.addEventListener("toggle", () => fill(row), { once: true });
  return add(row, "summary");
}

// Shows the first `size` items, and a button that shows more into `parent`.
function addPaged(parent, items, size, addItem, buttonHome = parent) {
  let shown = 0;
  const button = document.createElement("button");
  const showMore = (number) => {
    button.remove();
    items.slice(shown, shown += number).forEach((item) => addItem(parent, item));
    button.textContent = `Show more (${items.length - shown} left)`;
    if (shown < items.length) buttonHome.appendChild(button);
  };
  button.addEventListener("click", () => showMore(Math.max(size, 100)));
  showMore(size);
}
