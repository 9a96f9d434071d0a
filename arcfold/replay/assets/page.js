"use strict";
// The log's text comes from strangers, so it only ever enters the page as text nodes.

const $ = (id) => document.getElementById(id);
const log = JSON.parse($("data").textContent);
const ROW = 22;
const MARKS = ["", "move", "alarm"];
const SERIES_TONES = ["alarm", "starting", "ready", "busy"];
const TONE_OF_PHASE = [
  ["trouble", /Fail|Stuck|Unsched|Quota|Doubt|Outdated|Parked|Backing|Invalid|Unsupp|Conflict|Starved|Overdue|Interrupt|Replacing|Sparing/],
  ["leaving", /deleting|Retiring|Ended|ReadingLog|Remov|Dereg|Unreg|Releas|Delet|Drain|Leaving|Clos|Stopped|Succeeded|Forgetting|Verifying/],
  ["busy", /^(Busy|Finishing)/],
  ["ready", /^(Idle|Running|Listening)/],
  ["calm", /^(Active|Accepted|Registered|Healthy|Steady|Surplus|Quiet|Watching|Present|Kept|Keeping|Outside|Inside|TakingJobs|Fresh)/],
  ["starting", /./],
];

const margin = Math.max(log.end - log.start, 1) * 0.01;
const whole = [log.start - margin, log.end + margin];
let view = whole;
let shown = log.lanes;
let chosen = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function toned(made, tone) {
  made.style.setProperty("--tone", `var(--${tone})`);
  return made;
}

function button(className, text, onclick, title = "") {
  const made = Object.assign(element("button", className, text), { onclick, title });
  if (title) made.ariaLabel = title;
  return made;
}

const iso = (at) => new Date(Math.round(at * 1000)).toISOString();
const clock = (at) => iso(at).slice(11, 23);
const share = (at) => (Math.min(Math.max(at, view[0]), view[1]) - view[0]) / (view[1] - view[0]);
const percent = (part) => `${(part * 100).toFixed(3)}%`;

// The chart

function ticks() {
  const least = ((view[1] - view[0]) * 110) / $("axis").clientWidth;
  const steps = [0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
  const step = steps.find((each) => each >= least) ?? Math.ceil(least / 86400) * 86400;
  const found = [];
  for (let at = Math.ceil(view[0] / step) * step; at < view[1] && found.length < 100; at += step) {
    found.push([at, step < 1 ? clock(at) : step < 7200 ? clock(at).slice(0, 8) : iso(at).slice(5, 16).replace("T", " ")]);
  }
  return found;
}

function colour(name) {
  const probe = document.body.appendChild(element("i", ""));
  probe.style.color = `var(--${name})`;
  const found = getComputedStyle(probe).color;
  probe.remove();
  return found;
}

function drawChart() {
  const canvas = $("chart").firstElementChild;
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const points = log.points.filter(([at], i) => at <= view[1] && (log.points[i + 1]?.[0] ?? Infinity) >= view[0]);
  const peaks = SERIES_TONES.map((_, s) => points.reduce((most, point) => Math.max(most, point[s + 1]), 0));
  const top = Math.max(2, 2 * Math.ceil(Math.max(...peaks) / 2));
  const y = (value) => height - 2 - (value / top) * (height - 18);

  pen.font = "11px system-ui, sans-serif";
  for (const value of [0, top / 2, top]) {
    pen.fillStyle = colour("rule");
    pen.fillRect(0, y(value), width, 1);
    pen.fillStyle = colour("quiet");
    pen.fillText(value, 0, y(value) - 4);
  }
  log.ready.forEach((change, i) => {
    if (change.ok) return;
    const [from, to] = [change.at, log.ready[i + 1]?.at ?? log.end].map((at) => share(at) * width);
    Object.assign(pen, { fillStyle: colour(readyTone(change)), globalAlpha: 0.12 });
    pen.fillRect(from, 0, to - from, height);
    pen.globalAlpha = 0.7;
    if (change.at >= view[0] && change.at <= view[1]) pen.fillRect(from, 0, 1, height);
  });
  pen.globalAlpha = 1;
  // Waiting jobs are drawn last and dashed, since runners often match them exactly.
  for (const s of [1, 2, 3, 0]) {
    Object.assign(pen, { strokeStyle: colour(SERIES_TONES[s]), lineWidth: 2 });
    pen.setLineDash(s ? [] : [6, 3]);
    pen.beginPath();
    points.forEach((point, i) => {
      pen.lineTo(share(point[0]) * width, y(point[s + 1]));
      pen.lineTo(share(points[i + 1]?.[0] ?? log.end) * width, y(point[s + 1]));
    });
    pen.stroke();
  }
  showCounts(peaks.map((peak) => `at most ${peak}`));
}

function showCounts(values) {
  const item = (name, s) => toned(element("li", "", name, element("b", "", values[s])), SERIES_TONES[s]);
  $("series").replaceChildren(...log.series.map(item));
}

function zoomByDragging() {
  const chart = $("chart");
  const part = (event) => Math.min(Math.max((event.clientX - chart.getBoundingClientRect().left) / chart.clientWidth, 0), 1);
  const time = (at) => view[0] + at * (view[1] - view[0]);
  let from = null;
  chart.onpointerdown = (event) => {
    from = part(event);
    chart.setPointerCapture(event.pointerId);
  };
  chart.onpointermove = (event) => {
    const here = part(event);
    const point = log.points.findLast(([at]) => at <= time(here));
    if (point) showCounts(point.slice(1));
    $("brush").hidden = from === null;
    Object.assign($("brush").style, { left: percent(Math.min(from, here)), width: percent(Math.abs(here - from)) });
  };
  chart.onpointerup = (event) => {
    if (from === null) return;
    const [left, right] = [from, part(event)].sort((a, b) => a - b);
    from = null;
    $("brush").hidden = true;
    if (right - left > 0.005) zoom([time(left), Math.max(time(right), time(left) + 0.01)]);
  };
  chart.onpointerleave = drawChart;
  chart.ondblclick = $("reset").onclick = () => zoom(whole);
}

function zoom(range) {
  view = range;
  $("reset").hidden = view === whole;
  draw();
}

// The lanes

const readyTone = (change) => (change.ok ? "ready" : /Reconciling|Deleting|Paused/.test(change.reason) ? "starting" : "trouble");

// Whatever would share a pixel with its neighbour is left out, which keeps a long lane quick.
function bars(spans, toneOf, onclick) {
  const width = $("axis").clientWidth;
  const made = [];
  let drawnTo = -1;
  spans.forEach(([at, text], i) => {
    const end = spans[i + 1]?.[0] ?? log.end;
    const [from, to] = [share(at), share(end)];
    if (!text || end < view[0] || at > view[1] || to * width < drawnTo + 1) return;
    drawnTo = to * width;
    const label = (to - from) * width > 8 + 6 * text.length ? text : "";
    const bar = toned(button("bar", label, () => onclick(i), `${text} from ${clock(at)}`), toneOf(i));
    Object.assign(bar.style, { left: percent(from), width: percent(to - from) });
    made.push(bar);
  });
  return made;
}

function marks(lane) {
  const slots = $("axis").clientWidth / 4;
  const weight = (i) => (chosen?.lane === lane && chosen.index === i ? MARKS.length : lane.marks[i][1]);
  const bySlot = new Map();
  lane.marks.forEach(([at], i) => {
    const slot = Math.round(share(at) * slots);
    if (at < view[0] || at > view[1]) return;
    if (!bySlot.has(slot) || weight(i) >= weight(bySlot.get(slot))) bySlot.set(slot, i);
  });
  return [...bySlot.values()].map((i) => {
    const [at] = lane.marks[i];
    const mark = button(`mark ${MARKS[weight(i)] ?? "chosen"}`, "", () => showLane(lane, i), clock(at));
    mark.style.left = percent(share(at));
    return mark;
  });
}

function row(lane, index) {
  const [kind, part] = lane.resource.split(".");
  const name = button(`name ${part ? "part" : ""} ${lane.troubled ? "troubled" : ""}`, part ?? lane.name, () => showLane(lane, -1), `${lane.resource} ${lane.name} ${lane.job}`);
  if (!part && !lane.runner) name.prepend(element("small", "", kind));
  const toneOf = (i) => TONE_OF_PHASE.find(([, phases]) => phases.test(lane.phases[i][1]))[0];
  const entering = (i) => lane.marks.findLastIndex(([at, weight]) => at === lane.phases[i][0] && weight);
  const track = element("div", "track", ...bars(lane.phases, toneOf, (i) => showLane(lane, entering(i))), ...marks(lane));
  const made = element("div", chosen?.lane === lane ? "row chosen" : "row", name, track);
  made.style.top = `${index * ROW}px`;
  return made;
}

// Only the rows in sight exist.
function drawRows() {
  $("rows").style.height = `${shown.length * ROW}px`;
  const first = Math.max(0, Math.floor($("lanes").scrollTop / ROW) - 5);
  const rows = shown.slice(first, first + Math.ceil($("lanes").clientHeight / ROW) + 10);
  $("rows").replaceChildren(...rows.map((lane, i) => row(lane, first + i)));
}

function isInView(lane) {
  const times = [lane.marks[0], lane.marks.at(-1), lane.phases[0], lane.phases.at(-1)].filter(Boolean).map(([at]) => at);
  return Math.min(...times) <= view[1] && (Math.max(...times) >= view[0] || Boolean(lane.phases.at(-1)?.[1]));
}

function draw() {
  const wanted = $("filter").value.trim().toLowerCase();
  const matches = (lane) => `${lane.resource} ${lane.name} ${lane.job}`.toLowerCase().includes(wanted);
  shown = log.lanes.filter((lane) => matches(lane) && isInView(lane) && (lane.troubled || !lane.runner || !$("troubled").checked));
  const runners = (lanes) => lanes.filter((lane) => lane.runner).length.toLocaleString("en");
  const leftOut = log.runnersLeftOut ? `; ${log.runnersLeftOut} later ones are left out, so use --since` : "";
  $("count").textContent = `${runners(shown)} of ${runners(log.lanes)} runners${leftOut}`;
  $("axis").replaceChildren(...ticks().map(([at, text]) => {
    const tick = element("time", "", text);
    tick.style.left = percent(share(at));
    return tick;
  }));
  const reasons = log.ready.map((change) => [change.at, change.reason]);
  $("ready").replaceChildren(...bars(reasons, (i) => readyTone(log.ready[i]), showReady));
  drawChart();
  drawRows();
}

// The details

async function unpack(block) {
  const bytes = Uint8Array.from(atob(block), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function entry(at, text, className, open, body) {
  const made = element("details", "", element("summary", className, element("time", "", clock(at)), text), ...body);
  return Object.assign(made, { open, name: "entries" });
}

function sections(moment) {
  const json = (value) => element("pre", "", JSON.stringify(value, null, 2));
  const section = (title, content) => [element("h3", "", title), content];
  return [
    ...moment.notes.map((note) => element("p", "", note)),
    ...(moment.guard ? section("Guard", element("code", "", moment.guard)) : []),
    ...section("Event", moment.event ? json(moment.event) : element("p", "", "None of its own: a deadline passed, or another machine moved.")),
    ...(moment.commands?.length ? section("Commands and patches", json(moment.commands)) : []),
    ...(moment.outcome ? section("Outcome", json(moment.outcome)) : []),
  ];
}

async function showLane(lane, index) {
  const choice = (chosen = { lane, index });
  drawRows();
  const block = Math.floor(Math.max(index, 0) / log.block);
  const moments = lane.blocks.length ? await unpack(lane.blocks[block]) : [];
  if (chosen !== choice) return;
  const first = block * log.block;
  const entries = moments.map((moment, i) => {
    const [at, weight] = lane.marks[first + i];
    const other = moment.resource === lane.resource ? "" : `${moment.resource.split(".").at(-1)}: `;
    return entry(at, other + moment.what.replace("->", "→"), MARKS[weight], first + i === index, sections(moment));
  });
  const pages = [["Earlier", first - 1], ["Later", first + log.block]].filter(([, to]) => to in lane.marks);
  $("details").replaceChildren(
    element("h2", "", lane.name),
    element("p", "quiet", lane.resource, lane.job && `, job ${lane.job}`),
    ...entries,
    element("nav", "", ...pages.map(([text, to]) => button("", text, () => showLane(lane, to)))),
    lane.leftOut ? element("p", "quiet", `${lane.leftOut} later moments are left out, so use --since.`) : "",
  );
  $("details").scrollTop = 0;
  entries[index - first]?.scrollIntoView({ block: "nearest" });
}

function showReady(index) {
  chosen = null;
  const entries = log.ready.map((change, i) =>
    entry(change.at, change.reason, readyTone(change) === "trouble" ? "alarm" : "", i === index, [element("p", "", change.message)]));
  $("details").replaceChildren(
    element("h2", "", entries.length ? "Ready" : "Details"),
    element("p", "quiet", "Click a mark in a lane for its event, guard and patches. Drag across the chart to zoom."),
    ...entries,
  );
  entries[index]?.scrollIntoView({ block: "nearest" });
}

const day = (at) => iso(at).slice(0, 19).replace("T", " ");
$("span").textContent = log.events ? `${log.events.toLocaleString("en")} events, ${day(log.start)} to ${day(log.end)} UTC` : "no events";
$("ready-row").hidden = !log.ready.length;
$("phases").append(...["starting", "ready", "busy", "leaving", "trouble"].map((tone) => toned(element("li", "", tone), tone)));
$("lanes").onscroll = drawRows;
$("filter").oninput = $("troubled").onchange = window.onresize = draw;
zoomByDragging();
draw();
showReady(log.ready.findLastIndex((change) => readyTone(change) === "trouble"));
