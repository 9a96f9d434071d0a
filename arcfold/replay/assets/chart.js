// The chart, Ready and the time axis.

const SERIES = ["line-waiting", "line-starting", "line-ready", "line-busy"];
let peaks = [];

function toned(made, tone) {
  made.style.setProperty("--tone", `var(--${tone})`);
  return made;
}

function ticks() {
  const least = ((view[1] - view[0]) * 110) / Math.max($("axis").clientWidth, 1);
  const steps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
  const step = steps.find((each) => each >= least) ?? Math.ceil(least / 86400) * 86400;
  const found = [];
  for (let at = Math.ceil(view[0] / step) * step; share(at + least * 0.6) < 1 && found.length < 100; at += step) {
    const tick = element("time", "", step < 1 ? clock(at) : step < 7200 ? clock(at).slice(0, 8) : dated(at).slice(5, 16));
    tick.style.left = percent(share(at));
    found.push(tick);
  }
  return found;
}

// A canvas cannot read light-dark().
function colour(name) {
  const probe = document.body.appendChild(element("i", ""));
  probe.style.color = `var(--${name})`;
  const found = getComputedStyle(probe).color;
  probe.remove();
  return found;
}

// Whatever would share a pixel with its neighbour is left out, which keeps a long lane quick.
function bars(spans, width, onclick) {
  let drawnTo = -1;
  return spans.map((span) => {
    const [from, to] = [share(span.from), share(span.to)];
    if (span.to < view[0] || span.from > view[1] || (to * width < drawnTo + 1 && span.tone !== "trouble")) return null;
    drawnTo = to * width;
    const bar = toned(element("span", "bar", (to - from) * width > 14 + 6.2 * span.text.length && span.text), span.tone);
    bar.title = `${span.text}: ${when(span.from)} to ${when(span.to)}, ${duration(span.to - span.from)}`;
    bar.onclick = () => onclick(span);
    bar.classList.toggle("earlier", span.from < view[0]);
    Object.assign(bar.style, { left: percent(from), width: percent(to - from) });
    return bar;
  });
}

function drawChart() {
  const canvas = $("chart").firstElementChild;
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const points = log.points.filter(([at], i) => at <= view[1] && (log.points[i + 1]?.[0] ?? Infinity) >= view[0]);
  peaks = SERIES.map((_, s) => points.reduce((most, point) => Math.max(most, point[s + 1]), 0));
  const top = Math.max(2, 2 * Math.ceil(Math.max(...peaks) / 2));
  const y = (value) => height - 2 - (value / top) * (height - 16);

  const [outage, warning] = [colour("line-waiting"), colour("line-starting")];
  for (const each of log.incidents) {
    if (each.since > view[1] || (each.until ?? log.end) < view[0]) continue;
    const [from, to] = [each.since, each.until ?? log.end].map((at) => share(at) * width);
    Object.assign(pen, { fillStyle: each.outage ? outage : warning, globalAlpha: 0.1 });
    pen.fillRect(from, 0, Math.max(to - from, 3), height);
    pen.globalAlpha = 1;
    pen.fillRect(from, 0, Math.max(to - from, 3), 3);
  }
  pen.font = "11px system-ui, sans-serif";
  for (const value of [0, top / 2, top]) {
    pen.fillStyle = colour("rule");
    pen.fillRect(0, y(value), width, 1);
    pen.fillStyle = colour("quiet");
    if (value) pen.fillText(number(value), 0, y(value) - 3);
  }
  // Waiting jobs are drawn last and dashed, since runners often match them exactly.
  for (const s of [1, 2, 3, 0]) {
    Object.assign(pen, { strokeStyle: colour(SERIES[s]), lineWidth: 2 });
    pen.setLineDash(s ? [] : [6, 3]);
    pen.beginPath();
    points.forEach((point, i) => {
      pen.lineTo(share(point[0]) * width, y(point[s + 1]));
      pen.lineTo(share(points[i + 1]?.[0] ?? log.end) * width, y(point[s + 1]));
    });
    pen.stroke();
  }
  canvas.ariaLabel = log.series.map((name, s) => `${name}: at most ${peaks[s]}`).join(". ");
  showCounts();
}

// Those at one time, or else the peaks in sight.
function showCounts(at) {
  const point = at && log.points.findLast(([each]) => each <= at);
  const values = point ? point.slice(1) : peaks;
  redraw(
    $("series"),
    element("li", "caption quiet", point ? `At ${when(at)}` : "The most in sight"),
    log.series.map((name, s) => toned(element("li", "", element("span", "", name), element("b", "", number(values[s]))), SERIES[s])),
  );
}

function drawOverview() {
  const spans = spansOf(log.ready.map((change) => [change.at, change.reason]), (_, i) => readyTone(log.ready[i]));
  redraw($("axis"), ticks());
  redraw($("ready"), bars(spans, $("axis").clientWidth, (span) => go({ ...NO_CHOICE, panel: "ready", at: iso(span.from) })));
  // Not `disabled`, which would drop the focus.
  $("reset").ariaDisabled = $("further").ariaDisabled = view === whole;
  drawChart();
}

function zoomByDragging() {
  const chart = $("chart");
  const part = (event) => clamp((event.clientX - chart.getBoundingClientRect().left) / chart.clientWidth, 0, 1);
  const time = (at) => view[0] + at * (view[1] - view[0]);
  let from = null;
  const release = () => {
    from = null;
    $("brush").hidden = true;
  };
  chart.onpointerdown = (event) => {
    from = part(event);
    chart.setPointerCapture(event.pointerId);
  };
  chart.onpointermove = (event) => {
    const here = part(event);
    showCounts(time(here));
    $("brush").hidden = from === null;
    Object.assign($("brush").style, { left: percent(Math.min(from, here)), width: percent(Math.abs(here - from)) });
  };
  chart.onpointerup = (event) => {
    if (from === null) return;
    const [left, right] = [from, part(event)].sort((a, b) => a - b);
    release();
    if (right - left > 0.005) go(zoomedTo(time(left), time(right)));
  };
  chart.onpointercancel = release;
  chart.onpointerleave = () => showCounts();
  chart.ondblclick = () => go(zoomedTo(...whole));
}
