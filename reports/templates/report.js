const byId = (id) => document.getElementById(id);
const [section, search, narrowed, list, more] = ["results", "search", "narrowed", "list", "more"].map(byId);
const boxes = [...document.querySelectorAll("#filters input[type=checkbox]")];
const fragments = [...byId("fragments").children].map((node) => node.content);
const texts = fragments.map((fragment) => fragment.textContent.toLowerCase());
// The page comes with the rows of the first results, and the others are made when they are first shown.
const results = JSON.parse(byId("row").dataset.entries).map(([id, outcome, tensors, fragments, causes], n) => (
  { id, outcome, tensors, fragments, causes, row: list.children[n] }
));
const page = Number(section.dataset.page);
let limit = page;
// What the last click on a cause or in the matrix chose.
let isChosen = () => true;

function makeRow(result) {
  const row = byId("row").content.firstElementChild.cloneNode(true);
  const [badge, id, tensors] = row.firstElementChild.children;
  badge.classList.add(result.outcome);
  [badge.textContent, id.textContent, tensors.textContent] = [result.outcome, result.id, result.tensors];
  row.append(...result.fragments.map((n) => fragments[n].cloneNode(true)));
  return row;
}

function show() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = new Set(boxes.filter((box) => box.checked).map((box) => box.value));
  const has = (result, word) => result.id.toLowerCase().includes(word) || result.fragments.some((n) => texts[n].includes(word));
  const found = results.filter((each) => wanted.has(each.outcome) && isChosen(each) && words.every((word) => has(each, word)));
  list.replaceChildren(...found.slice(0, limit).map((result) => (result.row ??= makeRow(result))));
  byId("count").textContent = `${found.length} of ${results.length}`;
  more.hidden = found.length <= limit;
}

function filter() {
  limit = page;
  show();
}

function choose(name, test) {
  [narrowed.textContent, narrowed.hidden, isChosen] = [name, !name, test];
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-cause], [data-architecture], [data-outcome], [data-result]");
  if (!button) return;
  const { cause, suite, architecture, outcome, name, result: file } = button.dataset;
  if (cause) {
    choose(name, (result) => result.causes.includes(Number(cause)));
  } else if (file) {
    choose(button.textContent, ({ id }) => id === file);
  } else {
    const place = [suite, architecture];
    choose(place.filter(Boolean).join("/"), ({ id }) => place.every((part, n) => !part || id.split("/")[n] === part));
  }
  search.value = "";
  boxes.forEach((box) => (box.checked = !outcome || box.value === outcome));
  filter();
  if (list.firstElementChild) list.firstElementChild.open = true;
  section.scrollIntoView();
});
narrowed.addEventListener("click", () => {
  choose("", () => true);
  filter();
});
more.addEventListener("click", () => {
  limit *= 4;
  show();
});
byId("filters").addEventListener("input", filter);
show();
