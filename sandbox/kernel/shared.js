// The fast way: one long-lived isolate that holds many worlds and runs batches of jobs on drafts.

// Programs, base states and worlds, under the names that the supervisor gave them.
const held = new Map();
// Scenarios that share code share its compiled form, and with it the optimiser's work.
const compiled = new Map();
const MOST_COMPILED = 1024;

function unitOf(program, name) {
  let unit = program.units.get(name);
  if (unit !== undefined) return unit;
  const [parameters, body] = program.bodies[name];
  const key = stringify([program.prelude, parameters, body]);
  unit = compiled.get(key);
  if (unit === undefined) {
    unit = compile(program.prelude, parameters, body);
    unit.plainOnly = needsPlainWay(unit.source);
    freeze(freeze(unit.fresh).prototype);
    if (compiled.size >= MOST_COMPILED) compiled.clear();
    compiled.set(key, unit);
  }
  program.units.set(name, unit);
  return unit;
}

function attempt(world, kind, name, stream, ms, ...args) {
  const unit = unitOf(world.program, name);
  if (unit.plainOnly) return null;
  setMoment(world.seed, stream, ms);
  forgetLastMatch();
  escaped = false;
  const result = CALLS[kind](unit, parse(world.params), draft(world.root), ...args);
  sweep();
  return escaped ? null : result;
}

function advance(world, kind, value, next) {
  const patchText = world.patchTo(next);
  enter(ENGINE);
  if (patchText === null) return faultLine({ kind: "large_state" });
  if (next !== world.root) world.apply(patchText);
  if (kind === "init") world.begin();
  return `ok\t${value}\t${patchText}`;
}

function act(name, kind, unit, stream, ms, input) {
  const world = held.get(name);
  const result = attempt(world, kind, unit, stream, ms, parse(input));
  if (result === null) return "escaped";
  return result.fault ? faultLine(result.fault) : advance(world, kind, result.value, result.next);
}

// One world's run of calls keeps the others waiting for so long, and for one call more.
const RUN_MS = 10;
const realNow = Date.now;
let runBegan = 0;

const JOBS = {
  __proto__: null,
  program(name, text) {
    held.set(name, { ...parse(text), units: new Map() });
    return "ok";
  },
  base(name, text) {
    held.set(name, { value: parse(text), bytes: utf8Length(text) });
    return "ok";
  },
  open(name, program, base, params, seed, patches) {
    const world = new World(held.get(program), held.get(base), params, seed);
    patches.forEach((patchText, i) => {
      world.apply(patchText);
      if (i === 0) world.begin();
    });
    held.set(name, world);
    return "ok";
  },
  drop(name) {
    held.delete(name);
    return "ok";
  },
  // `init` or a tool.
  act(name, kind, unit, stream, ms, input) {
    runBegan = realNow();
    return act(name, kind, unit, stream, ms, input);
  },
  // A further tool of the same world. It is put off if the last one escaped, or time is up.
  then(name, kind, unit, stream, ms, input) {
    const last = replies[replies.length - 1];
    const mayGoOn = (last.startsWith("ok") || last.startsWith("fault")) && realNow() - runBegan < RUN_MS;
    return mayGoOn ? act(name, kind, unit, stream, ms, input) : "later";
  },
  check(name, units, stream, ms, callsText, answer) {
    const world = held.get(name);
    const calls = parse(callsText);
    const lines = units.map((unit) => {
      const result = attempt(world, "check", unit, stream, ms, draft(world.initial), draft(calls), parse(answer));
      enter(ENGINE);
      if (result === null) return "escaped";
      return result.fault ? faultLine(result.fault) : `ok\t${result.value}`;
    });
    return `ok\t${stringify(lines)}`;
  },
  // The two halves of a call that is made the plain way.
  show(name, withInitial) {
    const { root, initial } = held.get(name);
    return `ok\t${stringify(root)}\t${withInitial ? stringify(initial) : "null"}`;
  },
  adopt: (name, kind, value, stateText) => advance(held.get(name), kind, value, parse(stateText)),
};

let jobs = [];
let replies = [];

function work() {
  while (replies.length < jobs.length) {
    const job = jobs[replies.length];
    let reply;
    try {
      reply = JOBS[job[0]](...job.slice(1));
    } catch (error) {
      reply = phase === ENGINE ? `broken\t${stringify(`${error}`.toWellFormed())}` : "escaped";
    }
    enter(ENGINE);
    replies.push(reply);
  }
  return replies.join("\n");
}

makeDeterministic();
prepareCalls();
speedUpDrafts();
lockDown();

return {
  watch: watch.buffer,
  run(batch) {
    [jobs, replies] = [batch, []];
    return work();
  },
  // After the worker cancelled a call. Only the engine changes a world, so that call changed none.
  resume() {
    if (replies.length < jobs.length) {
      if (phase === ENGINE) throw new Error("cancelled in the middle of the engine's work");
      sweep();
      enter(ENGINE);
      replies.push("escaped");
    }
    return work();
  },
};
