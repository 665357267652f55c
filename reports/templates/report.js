const search = document.getElementById("search");
const boxes = [...document.querySelectorAll("#filters input[type=checkbox]")];
const results = [...document.querySelectorAll(".result")].map((node) => [node, node.textContent.toLowerCase()]);

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const wanted = new Set(boxes.filter((box) => box.checked).map((box) => box.value));
  let shown = 0;
  for (const [node, text] of results) {
    node.hidden = !(wanted.has(node.dataset.status) && words.every((word) => text.includes(word)));
    shown += !node.hidden;
  }
  document.getElementById("count").textContent = `${shown} of ${results.length} results`;
}

document.getElementById("filters").addEventListener("input", filter);
for (const button of document.querySelectorAll("button[data-search]")) {
  button.addEventListener("click", () => {
    search.value = button.dataset.search;
    boxes.forEach((box) => (box.checked = true));
    filter();
  });
}
filter();
