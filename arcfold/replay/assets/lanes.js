// The lanes. Only the rows in sight exist, so the focus stays on the list, which names its chosen row.

const ROW = 22;
const MARK_CLASS = { [ROUTINE]: "routine", [FACT]: "fact", [MOVE]: "move", [TROUBLE]: "alarm" };
let rows = []; // lanes, and the headings of their groups

const isInView = (lane) => lane.extent[0] <= view[1] && lane.extent[1] >= view[0];
const isShown = (lane, index) => address.routine || lane.marks[index][1] !== ROUTINE || (lane === chosen.lane && index === chosen.index);

function marks(lane, width) {
  const weight = (i) => (chosen.lane === lane && chosen.index === i ? Infinity : lane.marks[i][1]);
  const bySlot = new Map();
  lane.marks.forEach(([at], i) => {
    if (at < view[0] || at > view[1] || !isShown(lane, i)) return;
    const slot = Math.round((share(at) * width) / 4);
    if (!bySlot.has(slot) || weight(i) >= weight(bySlot.get(slot))) bySlot.set(slot, i);
  });
  return [...bySlot.values()].map((i) => {
    const [at] = lane.marks[i];
    const mark = element("span", `mark ${MARK_CLASS[weight(i)] ?? "chosen"}`);
    Object.assign(mark, { title: when(at), onclick: () => go(choice(lane, i)) });
    mark.style.left = percent(share(at));
    return mark;
  });
}

// What tells two lanes apart is the end of their names, so a long one loses its start.
function nameOf(lane, above) {
  if (lane.record) {
    const wait = lane.record.wait;
    return [element("span", "text", lane.name), wait !== null && element("small", "", duration(wait))];
  }
  const [kind, part] = lane.resource.split(".");
  if (lane.runner) return [element("span", "text tail", element("bdi", "", lane.name)), lane.probe && element("small", "", "probe")];
  const isUnderItsKind = above.resource?.split(".")[0] === kind;
  if (part) return element("span", isUnderItsKind ? "text part" : "text tail", element("bdi", "", isUnderItsKind ? part : lane.resource));
  return [element("span", "kind", kind), element("small", "text tail", element("bdi", "", lane.name))];
}

function row(lane, index, width) {
  let made;
  if (lane.heading) {
    made = element("div", "row heading", lane.heading);
    made.role = "presentation";
  } else {
    const name = element("span", lane.troubled ? "name troubled" : "name", nameOf(lane, rows[index - 1]));
    name.title = present([lane.resource, lane.name, lane.job, lane.record?.repository]).join(" ");
    name.onclick = () => go(choice(lane));
    const entering = (span) => lane.marks.findLastIndex(([at, weight]) => at === span.from && weight >= MOVE);
    const track = element("div", "track", bars(lane.spans(), width, (span) => go(choice(lane, entering(span)))), marks(lane, width));
    if (!isInView(lane)) {
      const hint = lane.extent[1] < view[0] ? `← earlier, until ${when(lane.extent[1], 0)}` : `later, from ${when(lane.extent[0], 0)} →`;
      track.append(Object.assign(element("span", "elsewhere", hint), { onclick: name.onclick }));
    } else if (lane.trouble && share(lane.extent[1]) < 0.9) {
      const remark = Object.assign(element("span", "remark", lane.trouble), { title: lane.trouble });
      remark.onclick = () => go(choice(lane, lane.marks.findIndex(([, weight]) => weight === TROUBLE)));
      remark.style.left = percent(share(lane.extent[1]));
      track.append(remark);
    }
    made = element("div", `row ${lane.group}${chosen.lane === lane ? " chosen" : ""}`, name, track);
    Object.assign(made, { id: `row-${index}`, role: "option", ariaSelected: chosen.lane === lane, ariaLabel: name.title });
  }
  made.style.top = `${index * ROW}px`;
  return made;
}

function drawRows() {
  const list = $("lanes");
  const first = Math.max(0, Math.floor(list.scrollTop / ROW) - 5);
  const width = $("axis").clientWidth;
  const inSight = rows.slice(first, first + Math.ceil(list.clientHeight / ROW) + 10);
  redraw($("rows"), inSight.map((lane, i) => row(lane, first + i, width)));
  if (inSight.includes(chosen.lane)) list.setAttribute("aria-activedescendant", `row-${rows.indexOf(chosen.lane)}`);
  else list.removeAttribute("aria-activedescendant");
}

// A search covers the whole log, whatever the zoom.
function drawLanes(reveal) {
  const matches = matcher(address.q);
  const shown = allLanes.filter((lane) => passesFilters(lane, matches) && (address.q.trim() || isInView(lane) || lane === chosen.lane));
  const totals = [];
  rows = Object.entries(GROUPS).flatMap(([group, heading]) => {
    const own = shown.filter((lane) => lane.group === group);
    const all = allLanes.filter((lane) => lane.group === group).length;
    if (all && group !== "machines") totals.push(`${number(own.length)} of ${counted(all, group.slice(0, -1))}`);
    if (group === "jobs" && address.order) own.sort(byWait);
    return own.length ? [{ heading }, ...own] : [];
  });
  if (!rows.length) rows = [{ heading: address.show || address.trouble ? "Nothing matches, with these filters" : "Nothing matches" }];
  const leftOut = present([log.jobsLeftOut && counted(log.jobsLeftOut, "job"), log.runnersLeftOut && counted(log.runnersLeftOut, "runner")]);
  $("count").textContent = totals.join(", ") + (leftOut.length ? `. This page leaves out ${leftOut.join(" and ")}: make one of a shorter span.` : "");
  $("rows").style.height = `${rows.length * ROW}px`;
  const [list, index] = [$("lanes"), rows.indexOf(chosen.lane)];
  if (reveal && index >= 0) list.scrollTop = clamp(list.scrollTop, (index + 2) * ROW - list.clientHeight, (index - 1) * ROW);
  drawRows();
}

function stepLane(by) {
  const lanes = rows.filter((each) => !each.heading);
  const here = lanes.indexOf(chosen.lane);
  const next = lanes[clamp(here < 0 && Number.isFinite(by) ? 0 : here + by, 0, lanes.length - 1)];
  if (next) go(choice(next), "arrows");
}

function stepMark(by) {
  const { lane, index } = chosen;
  if (!lane) return stepLane(0);
  const shown = [...lane.marks.keys()].filter((i) => isShown(lane, i));
  const inView = shown.filter((i) => lane.marks[i][0] >= view[0] && lane.marks[i][0] <= view[1]);
  const next = index < 0 ? (inView.length ? inView : shown).at(by > 0 ? 0 : -1) : shown[shown.indexOf(index) + by];
  if (next !== undefined) go(choice(lane, next), "arrows");
}
