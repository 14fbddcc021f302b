const SHOWN = 10;
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
let current = null;
let latest = 0;

// Strings are appended as text nodes, so no title or query is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json", ...($("key").value && { Authorization: `Bearer ${$("key").value}` }) };
  const reply = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
  if (reply.status === 401) $("key").hidden = false;
  if (!reply.ok) throw new Error((await reply.json()).message);
  return reply.status === 204 ? null : reply.json();
}

// Retrievers run side by side, so only a stage from the fusion on has one before it.
function movement(id, rank, column) {
  const { stages } = current;
  if (column === 0 || ["bm25", "dense", "template"].includes(stages[column].name)) return "";
  const sources = stages.slice(stages[column].name === "hybrid" ? column - 2 : column - 1, column);
  const ranks = sources.map((stage) => stage.ids.indexOf(id)).filter((found) => found >= 0);
  if (!ranks.length) return element("span", { className: "up" }, "new");
  const gain = Math.min(...ranks) - rank;
  return gain ? element("span", { className: gain > 0 ? "up" : "down" }, `${gain > 0 ? "▲" : "▼"} ${Math.abs(gain)}`) : "";
}

function hit(id, rank, column) {
  const title = current.titles.get(id) || id;
  const options = current.scale.map(([grade, label]) => element("option", { value: grade }, label));
  const select = element("select", { ariaLabel: `Grade of ${title}`, tabIndex: -1 }, element("option", { value: "", disabled: true }, "Unjudged"), ...options);
  select.addEventListener("change", () => grade(id, Number(select.value)));
  const facts = element("div", { className: "facts" }, element("b", {}, String(rank + 1)), movement(id, rank, column), select);
  const item = element("li", { tabIndex: 0, title: `${id}: ${title}` }, element("span", { className: "title" }, title), facts);
  Object.assign(item.dataset, { id, rank, column });
  for (const event of ["focus", "mouseenter"]) {
    item.addEventListener(event, () => all("li").forEach((other) => other.classList.toggle("same", other.dataset.id === id)));
  }
  return item;
}

function showGrades() {
  for (const item of all("li")) {
    const position = current.scale.findIndex(([grade]) => grade === current.grades.get(item.dataset.id));
    const select = item.querySelector("select");
    select.selectedIndex = position + 1;
    select.className = position < 0 ? "" : `shade-${Math.round((3 * position) / Math.max(current.scale.length - 1, 1))}`;
  }
}

async function grade(id, value) {
  const graded = current;
  try {
    await call("grades", { query: graded.query, filters: graded.filters, id, grade: value });
    graded.grades.set(id, value);
    $("status").textContent = "Saved.";
  } catch (error) {
    $("status").textContent = `Not saved: ${error.message}`;
  }
  showGrades();
}

async function search() {
  const query = $("q").value.trim();
  if (!query) return;
  const filters = $("filters").value.split(";").filter((part) => part.trim());
  const parameters = new URLSearchParams([["q", query], ...filters.map((filter) => ["filter", filter])]);
  const turn = ++latest;
  try {
    const reply = await call(`stages?${parameters}`);
    if (turn !== latest) return;
    current = { ...reply, query, filters, titles: new Map(Object.entries(reply.titles)), grades: new Map(Object.entries(reply.grades)) };
    history.replaceState(null, "", `?${parameters}`);
    $("stages").replaceChildren(...reply.stages.map((stage, column) => {
      const note = stage.fallback ? `kept the order: ${stage.fallback}` : `${stage.latency_ms.toFixed(0)} ms`;
      return element("section", {}, element("h2", {}, stage.name, element("small", {}, note)),
        element("ol", {}, ...stage.ids.slice(0, SHOWN).map((id, rank) => hit(id, rank, column))));
    }));
    showGrades();
    $("keys").replaceChildren(...reply.scale.slice(0, 9).flatMap(([, label], i) => [element("kbd", {}, String(i + 1)), ` ${label} `]));
    $("help").hidden = false;
    const outcome = reply.stages.at(-1).ids.length ? "Arrows show each product's move from the stage before." : "Nothing found.";
    $("status").textContent = [...Object.values(reply.rewrites), outcome].join(" ");
  } catch (error) {
    if (turn === latest) $("status").textContent = error.message;
  }
}

$("search").addEventListener("submit", (event) => { event.preventDefault(); search(); });
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const focus = (column, rank) => document.querySelector(`li[data-column="${column}"][data-rank="${rank}"]`)?.focus();
  const move = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] }[event.key];
  const { id, column, rank } = event.target.dataset;
  if (event.target === $("q") && event.key === "ArrowDown" && current) focus(current.stages.length - 1, 0);
  else if (event.key === "/" && event.target.tagName !== "INPUT") $("q").select();
  else if (id !== undefined && move) focus(Number(column) + move[0], Number(rank) + move[1]);
  else if (id !== undefined && current.scale[event.key - 1]) grade(id, current.scale[event.key - 1][0]);
  else return;
  event.preventDefault();
});

const opened = new URLSearchParams(location.search);
$("q").value = opened.get("q") ?? "";
$("filters").value = opened.getAll("filter").join("; ");
search();
