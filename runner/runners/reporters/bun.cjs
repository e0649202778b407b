// Records a call of `test.only` or `describe.only`. Every bun process preloads this file.
const { test, it, describe } = require("bun:test");

function recordFocus() {
  const path = `${__dirname}/results/bun.${process.pid}`;
  require("node:fs").writeFileSync(path, `focused ${Bun.main}\nend\n`);
}

// A library may read `only` and never call it. `only.each` and the other modifiers count too.
function watchCalls(original, receiver) {
  return new Proxy(original, {
    apply(target, _, args) {
      recordFocus();
      return Reflect.apply(target, receiver, args);
    },
    get(target, key) {
      const value = target[key];
      const isModifier = typeof value === "function" && !(key in Function.prototype);
      return isModifier ? watchCalls(value, target) : value;
    },
  });
}

for (const scope of new Set([test, it, describe])) {
  Reflect.defineProperty(scope, "only", {
    get: () => watchCalls(Reflect.get(Object.getPrototypeOf(scope), "only", scope), scope),
  });
}
