// The timers, which are the only tasks of the event loop.

import native from './native.js';
import { exitIfRejected, exitWhenIdle } from './process.js';

/** @type {Set<Timeout>} */
const pending = new Set();

class Timeout {
  isReferenced = true;

  constructor(callback, delay, args, isRepeating) {
    Object.assign(this, { callback, delay, args, isRepeating });
    this.refresh();
  }
  refresh() {
    this.dueTime = performance.now() + this.delay;
    pending.add(this);
    return this;
  }
  ref() {
    return Object.assign(this, { isReferenced: true });
  }
  unref() {
    return Object.assign(this, { isReferenced: false });
  }
}

const clampDelay = (delay) => (delay >= 1 && delay < 2 ** 31 ? Number(delay) : 1);
const clearTimer = (timer) => void pending.delete(timer);

export const timers = {
  setTimeout: (callback, delay, ...args) => new Timeout(callback, clampDelay(delay), args, false),
  setInterval: (callback, delay, ...args) => new Timeout(callback, clampDelay(delay), args, true),
  setImmediate: (callback, ...args) => new Timeout(callback, 0, args, false),
  clearTimeout: clearTimer,
  clearInterval: clearTimer,
  clearImmediate: clearTimer,
};

/** Called when no promise job is left. */
export function runNextTask() {
  exitIfRejected();
  const all = [...pending];
  if (!all.some((timer) => timer.isReferenced)) exitWhenIdle();
  const timer = all.reduce((first, other) => (other.dueTime < first.dueTime ? other : first));
  native.sleep(Math.max(0, timer.dueTime - performance.now()));
  pending.delete(timer);
  if (timer.isRepeating) timer.refresh();
  timer.callback(...timer.args);
}
