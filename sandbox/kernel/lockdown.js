// Keeps one call from leaving anything behind for the next in the shared isolate.
// Built-ins are frozen. An attempt to change one is noticed, and the call escapes to the plain way.

const { ownKeys, getOwnPropertyDescriptor, setPrototypeOf } = Reflect;
const builtIns = new Set();

// Freezing these would break implicit globals or V8's fast paths, so they are swept after each call.
const SWEPT = [globalThis, Object.prototype, Array.prototype, String.prototype, RegExp.prototype];
const regExpPrototype = RegExp.prototype;
let sweptKeys;
let regExpMembers;

// No promise job may outlive its call, and these are the ways to queue one unseen.
function closeDoors() {
  const closed = (native) => new Proxy(native, { __proto__: null, apply: escape, construct: escape });
  for (const sample of [function () {}, function* () {}]) {
    const prototype = getPrototypeOf(sample);
    defineProperty(prototype, "constructor", { value: closed(prototype.constructor) });
  }
  globalThis.Function = Function.prototype.constructor;
  for (const name of ["eval", "Promise", "Proxy", "AsyncDisposableStack"]) {
    defineProperty(globalThis, name, { get: escape, set: escape });
  }
  Array.fromAsync = () => escape();
}

// `async` and `import` need no global. An escaped keyword does not compile, while an escape in
// a name, a string or a comment does, which tells the two apart without a parser.
function mayQueueJobs(source) {
  const respelled = source.replace(/\basync\b/g, "asyn\\u0063").replace(/\bimport\b/g, "impor\\u0074");
  if (respelled === source) return false;
  try {
    Function(respelled);
    return false;
  } catch {
    return true;
  }
}

function guardReflection() {
  const guarded = "defineProperty defineProperties setPrototypeOf preventExtensions freeze seal deleteProperty";
  for (const holder of [Object, Reflect]) {
    for (const name of guarded.split(" ").filter((key) => hasOwn(holder, key))) {
      const native = holder[name];
      holder[name] = (target, ...rest) => (builtIns.has(target) ? escape() : native(target, ...rest));
    }
  }
  const { apply } = Reflect;
  const guardThis = (native) =>
    function (...args) {
      return builtIns.has(this) ? escape() : apply(native, this, args);
    };
  for (const name of ["__defineGetter__", "__defineSetter__"]) {
    Object.prototype[name] = guardThis(Object.prototype[name]);
  }
  const { set } = getOwnPropertyDescriptor(Object.prototype, "__proto__");
  defineProperty(Object.prototype, "__proto__", { set: guardThis(set) });
}

function collect(value) {
  if ((!isContainer(value) && typeof value !== "function") || builtIns.has(value)) return;
  builtIns.add(value);
  collect(getPrototypeOf(value));
  for (const key of ownKeys(value)) {
    const { value: held, get, set } = getOwnPropertyDescriptor(value, key);
    for (const reached of [held, get, set]) collect(reached);
  }
}

// V8 reads these as data, or drops a fast path for good once they are accessors.
function mustStayData(holder, key) {
  if (typeof key === "symbol" || key === "next" || key === "stackTraceLimit") return true;
  return key === "prepareStackTrace" || (key === "constructor" && holder === Array.prototype);
}

// A frozen property would also refuse `mine.toString = …` on any object that inherits it.
function pin(holder, key) {
  const { value, writable, configurable } = getOwnPropertyDescriptor(holder, key);
  if (!configurable) return;
  if (!writable || mustStayData(holder, key)) {
    defineProperty(holder, key, writable ? { writable: false, configurable: false } : { configurable: false });
    return;
  }
  const accessors = {
    get: () => value,
    set(own) {
      if (builtIns.has(this)) escape();
      Reflect.set({ __proto__: null }, key, own, this);
    },
  };
  defineProperty(holder, key, { get: freeze(accessors.get), set: freeze(accessors.set), configurable: false });
}

function lockDown() {
  closeDoors();
  guardReflection();
  const segments = new Intl.Segmenter().segment("");
  const unnamed = [
    [].values(), ""[Symbol.iterator](), new Map().keys(), new Set().keys(), "".matchAll(/ /g),
    [].values().map(String), Iterator.from({ next() {} }), segments, segments[Symbol.iterator](),
    function* () {},
  ];
  for (const root of [globalThis, Function, ...unnamed.map(getPrototypeOf)]) collect(root);

  // Adding to a frozen object fails without a sound, but first asks its prototypes.
  const tripwire = new Proxy(freeze({}), {
    __proto__: null,
    set: (target, key, value, receiver) =>
      builtIns.has(receiver) ? escape() : Reflect.set(target, key, value, receiver),
  });
  // Implicit globals, and the end of every `for…of`, would run into it.
  const unwired = [getPrototypeOf(globalThis), Iterator.prototype];
  for (const holder of builtIns) {
    if (holder === regExpPrototype) continue;
    for (const key of ownKeys(holder)) pin(holder, key);
    if (SWEPT.includes(holder)) continue;
    if (getPrototypeOf(holder) === Object.prototype && !unwired.includes(holder)) {
      setPrototypeOf(holder, tripwire);
    }
    freeze(holder);
  }
  sweptKeys = SWEPT.map((holder) => new Set(ownKeys(holder)));
  regExpMembers = ownKeys(regExpPrototype).map((key) => [key, getOwnPropertyDescriptor(regExpPrototype, key)]);
}

const EMPTY_MATCH = /(?:)/;

// Removes what a call added. Only new globals are harmless enough for its result to stand.
function sweep() {
  let patched = false;
  for (let i = 0; i < SWEPT.length; i++) {
    const keys = ownKeys(SWEPT[i]);
    if (SWEPT[i] === regExpPrototype) {
      const intact = ([key, { value, get }], at) => keys[at] === key && (get || regExpPrototype[key] === value);
      if (keys.length === regExpMembers.length && regExpMembers.every(intact)) continue;
      for (const key of keys) delete regExpPrototype[key];
      patched = true;
    } else if (keys.length !== sweptKeys[i].size) {
      for (const key of keys) if (!sweptKeys[i].has(key)) delete SWEPT[i][key];
      escaped ||= SWEPT[i] !== globalThis;
    }
  }
  if (patched) for (const [key, original] of regExpMembers) defineProperty(regExpPrototype, key, original);
  if (patched || Array.prototype.length !== 0) {
    Array.prototype.length = 0;
    escaped = true;
  }
  // `RegExp.$1` and its kin remember the last match.
  EMPTY_MATCH.test("");
}
