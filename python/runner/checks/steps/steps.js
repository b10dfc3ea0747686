// Draws the values that summary.py computed. Points are in the unit square, and a plane [a, b, c]
// scores the point [s, t] as a·s + b·t + c. Text is inserted only as text nodes.
(() => {
  "use strict";
  const SIZE = 360;
  const CORNERS = [[0, 0], [1, 0], [1, 1], [0, 1]];
  const root = document.getElementById("steps");
  const find = (selector) => root.querySelector(selector);
  const runs = JSON.parse(find("script").textContent);
  const [chooser, slider, buttons] = [find("select"), find("input"), root.querySelectorAll("button")];
  const toPixel = ([s, t]) => [s * SIZE, (1 - t) * SIZE];
  const formatCount = (number) => number.toLocaleString("en-US");

  function setContent(node, attributes, text = "") {
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return node;
  }
  const svg = (tag, ...rest) => setContent(document.createElementNS(find("svg").namespaceURI, tag), ...rest);
  const span = (...rest) => setContent(document.createElement("span"), ...rest);
  const path = (tag, kind, points) => svg(tag, { class: kind, points: points.map(toPixel).join(" ") });

  // The part of the square that a plane scores above 0, and the two ends of its boundary.
  function clipSquare([a, b, c]) {
    const side = [], line = [];
    CORNERS.forEach((p, i) => {
      const q = CORNERS[(i + 1) % 4];
      const [here, next] = [p, q].map(([s, t]) => a * s + b * t + c);
      if (here > 0) side.push(p);
      if (here > 0 !== next > 0) {
        line.push(p.map((start, axis) => start + ((q[axis] - start) * here) / (here - next)));
        side.push(line.at(-1));
      }
    });
    return { side, line };
  }

  function createMarker([s, t, label], r) {
    const [x, y] = toPixel([s, t]);
    if (label > 0) return svg("circle", { class: "positive", cx: x, cy: y, r: 1.1 * r });
    return svg("rect", { class: "negative", x: x - r, y: y - r, width: 2 * r, height: 2 * r });
  }

  function createAxisLabels({ name, ends }, transform) {
    const short = name.length > 24 ? `${name.slice(0, 23)}…` : name;
    const parts = [[ends[0], 0, "start"], [short, SIZE / 2, "middle"], [ends[1], SIZE, "end"]];
    return parts.map(([text, x, anchor]) => svg("text", { x, transform, "text-anchor": anchor }, text));
  }

  function showRun() {
    const run = runs[chooser.selectedIndex];
    const r = run.rows.length > 300 ? 2 : run.rows.length > 30 ? 3 : 4.5;
    find(".rows").replaceChildren(...run.rows.map((row) => createMarker(row, r)));
    find(".axes").replaceChildren(
      ...createAxisLabels(run.axes[0], `translate(0 ${SIZE + 17})`),
      ...createAxisLabels(run.axes[1], `translate(-8 ${SIZE}) rotate(-90)`),
    );
    const [positive, negative] = root.querySelectorAll(".name");
    negative.textContent = `${run.classes[0]} (−1)`;
    positive.textContent = `${run.classes[1]} (+1)`;
    find(".threshold").hidden = !run.steps[0].band.length;
    find(".notes").textContent = run.notes;
    slider.max = run.steps.length - 1;
    showStep(0);
  }

  function showStep(index) {
    slider.value = index; // the slider clamps it to its range
    const run = runs[chooser.selectedIndex], step = run.steps[slider.value];
    const after = clipSquare(step.after), [cx, cy] = toPixel(step.at);
    find(".sides").replaceChildren(
      path("polygon", "below", clipSquare(step.after.map((part) => -part)).side),
      path("polygon", "above", after.side),
    );
    find(".move").replaceChildren(
      ...step.band.map((plane) => path("polyline", "band", clipSquare(plane).line)),
      path("polyline", "before", clipSquare(step.before).line),
      path("polyline", "after", after.line),
      svg("circle", { class: "ring", cx, cy, r: 9 }),
    );
    const title = `Update ${formatCount(step.m)} of ${formatCount(run.last)}`;
    const unseen = after.line.length ? "" : " No boundary crosses the picture now.";
    find(".said strong").textContent = title;
    find(".said span").textContent = step.text + unseen + (step.m === run.last ? ` ${run.end}` : "");
    slider.setAttribute("aria-valuetext", title);
    buttons.forEach((button, i) => {
      button.setAttribute("aria-disabled", slider.value === (i < 2 ? slider.min : slider.max));
    });
    const terms = run.terms.slice(-step.chain.length);
    find(".chain").replaceChildren(
      ...step.chain.flatMap(([value, fraction], i) => [
        span({}, (i ? "≤ " : "") + terms[i]),
        span({ class: terms[i].includes("m") ? "bar limit" : "bar", style: `width: ${100 * fraction}%` }),
        span({ class: "number" }, value),
      ]),
    );
  }

  const moves = {
    Home: () => 0,
    ArrowLeft: () => slider.valueAsNumber - 1,
    ArrowRight: () => slider.valueAsNumber + 1,
    End: () => slider.max,
  };
  for (const button of buttons) button.onclick = () => showStep(moves[button.dataset.key]());
  find(".controls").onkeydown = (event) => {
    if (!moves[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    showStep(moves[event.key]());
  };
  slider.oninput = () => showStep(slider.value);
  chooser.append(...runs.map((run) => new Option(run.name)));
  chooser.onchange = showRun;
  showRun();
  root.hidden = false;
})();
