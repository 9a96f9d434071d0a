// The log's data, as lanes that can be searched. A job is a lane like any other.

const log = JSON.parse($("data").textContent);
const [ROUTINE, FACT, MOVE, TROUBLE] = [-1, 0, 1, 2];
const GROUPS = { jobs: "Jobs", runners: "Runners", machines: "Controller" };
const TONE_OF_PHASE = [
  ["trouble", /Fail|Stuck|Unsched|Quota|Doubt|Outdated|Parked|Backing|Invalid|Unsupp|Conflict|Starved|Overdue|Interrupt|Replacing|Sparing/],
  ["leaving", /deleting|Retiring|Ended|ReadingLog|Remov|Dereg|Unreg|Releas|Delet|Drain|Leaving|Clos|Stopped|Succeeded|Forgetting|Verifying/],
  ["busy", /^(Busy|Finishing)/],
  ["ready", /^(Idle|Running|Listening)/],
  ["calm", /^(Active|Accepted|Registered|Healthy|Steady|Surplus|Quiet|Watching|Present|Kept|Keeping|Outside|Inside|TakingJobs|Fresh)/],
  ["starting", /^/],
];

const margin = Math.max(log.end - log.start, 1) * 0.01;
const whole = [log.start - margin, log.end + margin];

// A time of another day than the log's last needs its date.
const when = (at, digits = 3) => (iso(at).slice(0, 10) === iso(log.end).slice(0, 10) ? "" : `${iso(at).slice(5, 10)} `) + clock(at).slice(0, digits ? 12 : 8);
const readyTone = (change) => (/Reconciling|Deleting|Paused/.test(change.reason) ? "starting" : change.ok ? "ready" : "trouble");
const waitEnd = (job) => job.started ?? job.ended ?? log.end;

// Within a second of its assignment, a job has not been held up by anything.
const heldUpBy = (incident, job) =>
  job.assigned !== null && waitEnd(job) - job.assigned >= 1 && job.assigned < (incident.until ?? Infinity) && waitEnd(job) > incident.since;

const spansOf = (changes, toneOf) =>
  changes.map(([from, text], i) => ({ from, to: changes[i + 1]?.[0] ?? log.end, text, tone: toneOf(text, i), index: i })).filter(({ text }) => text);

function jobLane(job) {
  const troubled = job.troubled || log.incidents.some((each) => each.outage && heldUpBy(each, job));
  const began = job.started ?? (job.runner ? (job.assigned ?? Math.min(log.start, job.ended ?? log.start)) : null);
  const spans = present([
    job.assigned && {
      from: job.assigned,
      to: waitEnd(job),
      text: `${job.state === "waiting" ? "waiting" : "waited"} ${duration(job.wait ?? 0)}`,
      tone: troubled ? "waiting" : "starting",
    },
    began && { from: began, to: job.ended ?? log.end, text: job.state, tone: job.lost ? "trouble" : "busy" },
  ]);
  return {
    key: `Job/${job.id}`,
    group: "jobs",
    name: job.name || job.id,
    words: [job.name, job.id, job.repository, job.workflow, job.run, job.runner, job.node, job.state].join(" ").toLowerCase(),
    extent: [spans[0]?.from ?? job.ended ?? log.start, job.ended ?? log.end],
    marks: [],
    spans: () => spans,
    troubled,
    record: job,
  };
}

function resourceLane(lane) {
  const times = present([lane.marks[0], lane.marks.findLast(([, weight]) => weight !== ROUTINE), lane.phases[0], lane.phases.at(-1)].map((each) => each?.[0]));
  return Object.assign(lane, {
    key: `${lane.resource}/${lane.name}`,
    group: lane.runner ? "runners" : "machines",
    words: `${lane.resource} ${lane.name} ${lane.job}${lane.probe ? " probe" : ""}`.toLowerCase(),
    extent: [Math.min(...times), lane.phases.at(-1)?.[1] ? log.end : Math.max(...times)],
    spans: () => spansOf(lane.phases, (phase) => TONE_OF_PHASE.find(([, phases]) => phases.test(phase))[0]),
    troubled: lane.troubled || (!lane.runner && lane.marks.some(([, weight]) => weight === TROUBLE)),
  });
}

const jobLanes = log.jobs.map(jobLane);
const allLanes = [...jobLanes, ...log.lanes.map(resourceLane)];

// A job that no runner took can come back under the same id.
const laneByKey = new Map();
for (const lane of allLanes) {
  if (laneByKey.has(lane.key)) lane.key += `/${lane.extent[0]}`;
  laneByKey.set(lane.key, lane);
}

const byWait = (one, other) => (other.record.wait ?? 0) - (one.record.wait ?? 0);
const jobsHeldUpBy = (incident) => jobLanes.filter((lane) => heldUpBy(incident, lane.record)).sort(byWait);
const jobsLostIn = ({ since, until }) =>
  jobLanes.filter(({ record }) => record.lost && record.ended >= since - 1 && record.ended <= (until ?? Infinity) + 1);
const lengthOf = (incident) => (incident.until ?? log.end) - incident.since;
const gravestIncident = log.incidents.toSorted((one, other) => other.rank - one.rank || lengthOf(other) - lengthOf(one))[0];

function matcher(query) {
  const run = query.match(/\/actions\/runs\/(\d+)/);
  const words = run ? [run[1]] : query.toLowerCase().split(/\s+/);
  return (lane) => words.every((word) => lane.words.includes(word));
}

async function unpack(block) {
  const bytes = Uint8Array.from(atob(block), (letter) => letter.charCodeAt(0));
  const moments = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  for (const moment of moments) moment.event ??= moment.eventOf && moments[moment.eventOf[0]][moment.eventOf[1]];
  return moments;
}
