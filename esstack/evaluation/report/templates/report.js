const PAGE = 30;
const CAUSES = { missing: "never retrieved", too_deep: "below the reranked head", misordered: "badly ordered" };
const [find, count, list, more] = ["find", "count", "queries", "more"].map((id) => document.getElementById(id));
let limit = PAGE;

// Strings are appended as text nodes, so no title or query is ever read as markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function hit([id, title, label]) {
  const shade = label ? `shade-${Math.round((5 * data.labels.indexOf(label)) / Math.max(data.labels.length - 1, 1))}` : "unjudged";
  const item = element("li", "", element("span", `label ${shade}`, label ?? "Unjudged"), " ", (title || id).slice(0, 110));
  item.title = `${id}: ${title}`;
  return item;
}

function row(query) {
  const score = element("b", "", query.scores.at(-1).toFixed(3));
  const details = element("details", "", element("summary", "", score, query.text, element("small", "", query.slices.join(" · "))));
  details.addEventListener("toggle", () => {
    const losses = Object.entries(CAUSES).map(([cause, words]) => `${query.losses[cause].toFixed(2)} ${words}`);
    const columns = data.stages.map((stage, i) =>
      element("div", "", element("h3", "", `${stage} · ${query.scores[i].toFixed(3)}`),
        element("ol", "", ...query.tops[i].map((position) => hit(query.products[position])))));
    details.append(element("p", "quiet", `Lost to relevant products that were: ${losses.join(", ")}.`), element("div", "stages", ...columns));
  }, { once: true });
  return details;
}

function show() {
  const wanted = find.value.trim().toLowerCase();
  const found = data.queries.filter((query) => [query.text, ...query.slices].join("\n").toLowerCase().includes(wanted));
  list.replaceChildren(...found.slice(0, limit).map(row));
  count.textContent = `${found.length} of ${data.queries.length} queries`;
  more.hidden = found.length <= limit;
}

find.addEventListener("input", () => { limit = PAGE; show(); });
more.addEventListener("click", () => { limit *= 3; show(); });
show();
