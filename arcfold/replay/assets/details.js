// The panel that tells of what is chosen: an incident, a job, a resource's moments, Ready, or the keys.

const KEYS = [
  ["/", "Find a job, a run or a runner; Enter goes to the first match"],
  ["↑ ↓", "Choose a lane; also Page Up, Page Down, Home and End"],
  ["← →", "Choose a mark in that lane"],
  ["Enter", "From a lane to its details"],
  ["Esc", "From the details back to the lanes; then choose nothing"],
  ["+ -", "Zoom in and out, around the chosen mark"],
  ["[ ]", "Move earlier and later"],
  ["0", "Show the whole log"],
  ["?", "Show these keys"],
];
let drawnPanel = { subject: null, state: null };

const outputBlock = (text) => Object.assign(element("pre", "output", text), { tabIndex: 0 });

function entry(key, at, text, className, open, onopen, body) {
  const summary = element("summary", className, element("time", "", when(at)), element("span", "", text));
  summary.dataset.key = key;
  summary.onclick = (event) => {
    event.preventDefault();
    onopen(!open);
  };
  return Object.assign(element("details", "", summary, open && body()), { open });
}

function momentBody(moment) {
  const json = (value) => Object.assign(element("pre", "", JSON.stringify(value, null, 2)), { tabIndex: 0 });
  return [
    moment.notes.map((note) => element("p", "", note)),
    moment.output && section("Output", outputBlock(moment.output)),
    moment.cause && section("Cause", element("p", "", arrows(moment.cause))),
    moment.rivals && section("Or else one of these, which came before the same decision", moment.rivals.map((each) => element("p", "quiet", each))),
    moment.guard && section("Guard", element("code", "", moment.guard)),
    moment.event && section("Event", json(moment.event)),
    moment.commands?.length > 0 && section("Commands and patches", json(moment.commands)),
    moment.outcome && section("Outcome", json(moment.outcome)),
  ];
}

async function resourcePanel(lane, index) {
  const firstInView = lane.marks.findIndex(([at]) => at >= view[0]);
  const block = Math.floor(Math.max(index < 0 ? firstInView : index, 0) / log.block);
  const moments = lane.blocks.length ? await unpack(lane.blocks[block]) : [];
  const first = block * log.block;
  const entries = moments.map((moment, i) => {
    const [at, weight] = lane.marks[first + i];
    const other = moment.resource === lane.resource ? "" : `${moment.resource.split(".").at(-1)}: `;
    const onopen = (open) => go(choice(lane, open ? first + i : -1), "entries");
    return isShown(lane, first + i) && entry(first + i, at, other + arrows(moment.what), MARK_CLASS[weight], first + i === index, onopen, () => momentBody(moment));
  });
  const folded = entries.filter((each) => !each).length;
  const pages = [["Earlier", first - 1], ["Later", first + log.block]].filter(([, to]) => to in lane.marks);
  const jobs = lane.runner ? jobLanes.filter((each) => each.record.runner === lane.name) : [];
  return {
    title: lane.runner ? lane.name : lane.resource,
    body: [
      element("p", "quiet", lane.runner ? lane.resource : lane.name, lane.probe && ", a probe", lane.job && !jobs.length && `, job ${lane.job}`),
      jobs.map((job) => element("p", "", "It took ", laneLink(job), job.record.repository && ` of ${job.record.repository}`, ".")),
      element("div", "entries", entries),
      folded > 0 && element("p", "", button("link", "unfold", () => go({ routine: "1" }), `Show ${number(folded)} more: status writes and retries`)),
      element("nav", "", pages.map(([text, to]) => button("", text, () => go(choice(lane, to)), text))),
      lane.leftOut > 0 && element("p", "quiet", `${number(lane.leftOut)} later moments are left out: make a page of a shorter span.`),
    ],
  };
}

function jobPanel({ record: job, name }) {
  const runner = laneByKey.get(`EphemeralRunner/${job.runner}`);
  const step = (at, ...words) => element("li", "", element("time", "", at ? when(at) : "earlier"), element("p", "", words));
  const cause = ([key, seconds]) => {
    const part = toned(element("i", ""), "waiting");
    part.style.width = percent(seconds / job.wait);
    return element("li", "", element("span", "", log.causeWords[key]), element("span", "", duration(seconds)), part);
  };
  const during = log.incidents.filter((each) => heldUpBy(each, job));
  const ids = { Repository: job.repository, Workflow: job.workflow, Run: job.run, "Job id": job.id, Node: job.node };
  const waited = job.wait === null ? "Its wait is not in this log" : `It ${job.state === "waiting" ? "has waited" : "waited"} ${duration(job.wait)}`;
  const ran = job.ran === null ? "" : `, and ${job.ended ? "ran" : "has run"} for ${duration(job.ran)}`;
  const ending = job.lost ? `It was lost: ${job.lost}` : job.state === "ended" ? "It ended; GitHub's result is not in the log." : `It ended: ${job.state}.`;
  return {
    title: name,
    body: [
      element("p", "lead", waited, ran, "."),
      job.wait > 0 && section("It waited for", element("ul", "causes", Object.entries(job.causes).sort((a, b) => b[1] - a[1]).map(cause))),
      (during.length > 0 || job.trouble) &&
        section(
          "Meanwhile",
          during.map((each) => element("p", "", button("link", `${each.since}`, () => showIncident(each), each.reason), ": ", each.evidence)),
          !during.length && element("p", "", job.trouble),
        ),
      section(
        "Its story",
        element(
          "ul",
          "notes",
          step(job.assigned, "GitHub assigned it to this set", job.assignments > 1 && `, and did so ${job.assignments} times in all`, "."),
          job.runner && step(job.started, "It started on ", runner ? laneLink(runner) : job.runner, "."),
          job.ended ? step(job.ended, ending) : step(log.end, `It is still ${job.state} where this page ends.`),
        ),
      ),
      section("Names", element("dl", "", Object.entries(ids).map(([title, value]) => value && fact(title, value)))),
    ],
  };
}

function readyPanel() {
  const item = (change, i) => {
    const onopen = (open) => go({ ...NO_CHOICE, panel: "ready", at: open ? iso(change.at) : "" }, "entries");
    const isOpen = isAt(change.at, parseTime(address.at));
    return entry(i, change.at, change.reason, readyTone(change) === "trouble" ? "alarm" : "", isOpen, onopen, () => element("p", "", change.message));
  };
  return { title: "Ready", body: element("div", "entries", log.ready.map(item)) };
}

function keysPanel() {
  return {
    title: "Keys",
    body: [
      element("p", "quiet", "Click a job, or a mark in a lane, for its details. Drag across the chart to zoom. The address holds the view, so you can send it."),
      element("dl", "", KEYS.map(([keys, words]) => fact(keys.split(" ").map((key) => element("kbd", "", key)), words))),
    ],
  };
}

function panel() {
  const { lane, index } = chosen;
  if (lane) return lane.record ? jobPanel(lane) : resourcePanel(lane, index);
  if (address.lane) return { title: "Not on this page", body: element("p", "", `The address names ${address.lane}, which this span of the log does not have.`) };
  if (address.panel === "ready") return readyPanel();
  return incident && address.panel !== "keys" ? incidentPanel() : keysPanel();
}

async function drawDetails() {
  const subject = `${address.lane} ${address.panel} ${incident?.since}`;
  const state = `${subject} ${address.at} ${address.n} ${address.routine}`;
  if (state === drawnPanel.state) return;
  const isNew = subject !== drawnPanel.subject;
  const drawn = (drawnPanel = { subject, state });
  const [aside, isChosen] = [$("details"), Boolean(address.lane || address.panel)];
  document.body.classList.toggle("chosen", isChosen);
  const { title, body } = await panel();
  if (drawnPanel !== drawn) return;
  const close = Object.assign(button("", "close", chooseNothing, "×"), { ariaLabel: "Close" });
  redraw(aside, element("div", "top", element("h2", "", title), isChosen && close), body);
  if (isNew) aside.scrollTop = 0;
  // An error comes last.
  for (const output of aside.querySelectorAll(".output")) output.scrollTop = output.scrollHeight;
  const open = aside.querySelector("details[open]");
  if (open) aside.scrollTop = Math.min(Math.max(aside.scrollTop, open.offsetTop + open.offsetHeight - aside.clientHeight), open.offsetTop - 80);
}

function chooseNothing() {
  if ($("details").contains(document.activeElement)) $("lanes").focus({ preventScroll: true });
  go(NO_CHOICE);
}
