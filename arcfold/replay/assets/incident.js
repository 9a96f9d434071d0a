// What went wrong: in short above the chart, and in full among the details.

const MOST_JOBS_LISTED = 10;

const section = (title, ...content) => [element("h3", "", title), content];
const laneLink = (lane, text = lane.name, at = NaN) => button("link", `${lane.key} ${at} ${text}`, () => follow(lane, at), text);
const signName = (sign) => sign.reason + (sign.times > 1 ? `\u00a0×${number(sign.times)}` : "");
const showIncident = (each) => go({ ...NO_CHOICE, incident: iso(each.since), panel: "incident" });

function timesOf({ since, until }) {
  const digits = until !== null && until - since < 10 ? 3 : 0;
  if (until === null) return `since ${when(since, 0)} UTC, and not over ${duration(log.end - since)} later, where this page ends`;
  if (until === since) return `at ${when(since, 0)} UTC`;
  return `${when(since, digits)} to ${when(until, digits)} UTC, ${duration(until - since)}`;
}

function cutOf({ since, olderThanLog }) {
  if (since >= log.start - 0.001) return "";
  return olderThanLog ? "It began before this log does, and perhaps with another reason." : "It began before the span that is drawn, and earlier jobs are not counted.";
}

function jobsSummary(lanes, none) {
  if (!lanes.length) return none;
  const waiting = lanes.filter((lane) => lane.record.state === "waiting").length;
  return [
    `${counted(lanes.length, "job")} waited${waiting ? `, ${number(waiting)} still ${waiting === 1 ? "does" : "do"}` : ""}. Longest: `,
    laneLink(lanes[0]),
    `, ${duration(lanes[0].record.wait ?? 0)}.`,
  ];
}

// Neither a recording nor a page of one resource knows the jobs.
const noJobsWaited = () => (log.knowsJobs ? "No assigned job waited." : "This page does not have every job.");
const fact = (title, ...content) => element("div", "", element("dt", "", title), element("dd", "", content));

function drawCalm() {
  const last = log.ready.at(-1);
  const waited = jobLanes.filter((lane) => lane.record.wait >= 1).sort(byWait);
  $("incident").className = "calm";
  redraw(
    $("incident"),
    element("div", "headline", element("h2", "", log.events ? "No incident" : "No events"), last && element("span", "", `Ready ends as ${last.reason}.`)),
    jobLanes.length > 0 && element("p", "", jobsSummary(waited, "No job waited for as long as a second.")),
  );
}

function drawIncident() {
  if (!incident) return drawCalm();
  const [all, index] = [log.incidents, log.incidents.indexOf(incident)];
  const turn = (key, text, by) => {
    const next = all.at((index + by) % all.length);
    const sight = view === whole ? {} : zoomedAround(next.since, next.until ?? log.end);
    return Object.assign(button("", key, () => go({ ...NO_CHOICE, ...sight, incident: iso(next.since) }), text), { ariaLabel: key });
  };
  const others = incident.signs.filter((sign) => sign.reason !== incident.reason || sign.times > 1);
  const lost = jobsLostIn(incident);
  const causes = incident.ending.length > 1 ? incident.ending.slice(0, -1) : incident.ending;
  $("incident").className = incident.outage ? "outage" : "warning";
  redraw(
    $("incident"),
    element(
      "div",
      "headline",
      element("h2", "", incident.reason),
      element("span", "times", timesOf(incident)),
      element(
        "span",
        "actions",
        all.length > 1 && element("span", "buttons", turn("Earlier incident", "‹", -1), element("span", "", `${index + 1} of ${all.length}`), turn("Later incident", "›", 1)),
        button("", "zoom", () => go(zoomedAround(incident.since, incident.until ?? log.end)), "Zoom to it"),
        button("", "story", () => showIncident(incident), "Details"),
      ),
    ),
    element("p", "evidence", incident.evidence),
    cutOf(incident) && element("p", "", cutOf(incident)),
    element(
      "dl",
      "",
      fact("Jobs", lost.length > 0 && [`${counted(lost.length, "job")} lost, first `, laneLink(lost[0]), ". "], jobsSummary(jobsHeldUpBy(incident), noJobsWaited())),
      fact("Warnings", others.map(signName).join(", ") || "No other."),
      fact("How it ended", causes.map((note) => note.text).join(" ") || (incident.until === null ? "It has not." : "Nothing further went wrong.")),
    ),
  );
}

function noteItem(note, title) {
  const lane = laneByKey.get(note.lane);
  const time = element("time", "", when(note.at));
  const isDrawn = lane && note.at >= log.start;
  return element(
    "li",
    "",
    isDrawn ? button("link", `${note.lane} ${note.at} ${title}`, () => follow(lane, note.at), time) : time,
    element("div", "", title && element("b", "", title), element("p", "", note.text), note.times > 1 && element("p", "quiet", `The last was at ${when(note.last)}.`)),
  );
}

function jobList(lanes) {
  const item = (lane) => element("li", "", laneLink(lane), element("span", "quiet", lane.record.state), element("span", "", duration(lane.record.wait ?? 0)));
  const all = () => go({ ...NO_CHOICE, q: "", trouble: "", show: "jobs", order: "wait" });
  return [
    element("ul", "jobs", lanes.slice(0, MOST_JOBS_LISTED).map(item)),
    lanes.length > MOST_JOBS_LISTED && element("p", "", button("link", "all", all, `and ${number(lanes.length - MOST_JOBS_LISTED)} more`)),
  ];
}

function incidentPanel() {
  const [held, lost] = [jobsHeldUpBy(incident), jobsLostIn(incident)];
  const other = (each) =>
    element("li", "", element("time", "", when(each.since, 0)), each === incident ? element("b", "", each.reason) : button("link", `${each.since}`, () => showIncident(each), each.reason));
  return {
    title: incident.reason,
    body: [
      element("p", "quiet", timesOf(incident), ". ", cutOf(incident)),
      incident.fix && section("The fix", element("p", "", `${incident.fix}.`)),
      incident.output && section("A runner's last output", outputBlock(incident.output)),
      section("What went wrong", element("ul", "notes", incident.signs.toSorted((a, b) => a.at - b.at).map((sign) => noteItem(sign, signName(sign))))),
      incident.ending.length > 0 && section("How it ended", element("ul", "notes", incident.ending.map((note) => noteItem(note, "")))),
      lost.length > 0 && section("Jobs that were lost", jobList(lost)),
      section("Jobs that waited", held.length ? jobList(held) : element("p", "", noJobsWaited())),
      incident.outage && log.knowsJobs && element("p", "quiet", "Jobs that GitHub held back, and had not assigned yet, are in no log."),
      log.incidents.length > 1 && section("All incidents", element("ul", "notes", log.incidents.map(other))),
      log.incidentsLeftOut > 0 && element("p", "quiet", `${number(log.incidentsLeftOut)} lesser ones are left out.`),
    ],
  };
}
