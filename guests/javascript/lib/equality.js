// The deep equality of `node:assert`.

const isObject = (value) => typeof value === 'object' && value !== null;
const getTag = (value) => Object.prototype.toString.call(value);
const isEnumerable = (object, key) => Object.prototype.propertyIsEnumerable.call(object, key);
const BOXED_TYPES = [Number, String, Boolean, BigInt, Symbol, Date];

/** Whether each of `first` has its own equal in `second`, which has the same length. */
function hasSameMembers(first, second, compare) {
  return first.every((member) => {
    const index = second.findIndex((other) => compare(member, other));
    return index >= 0 && second.splice(index, 1);
  });
}

/** Compares what is not in enumerable properties. */
function hasSameContent(first, second, compare) {
  if (Array.isArray(first)) return first.length === second.length;
  if (first instanceof RegExp) return String(first) === String(second) && first.lastIndex === second.lastIndex;
  if (first instanceof Error) return ['name', 'message', 'cause', 'errors'].every((key) => compare(first[key], second[key]));
  if (first instanceof Set || first instanceof Map) {
    return first.size === second.size && hasSameMembers([...first], [...second], compare);
  }
  if (first instanceof ArrayBuffer) return compare(new Uint8Array(first), new Uint8Array(second));
  if (first instanceof DataView) {
    const toBytes = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
    return compare(toBytes(first), toBytes(second));
  }
  if (BOXED_TYPES.some((Type) => first instanceof Type)) return Object.is(first.valueOf(), second.valueOf());
  return ![WeakMap, WeakSet, Promise].some((Type) => first instanceof Type);
}

/**
 * @param {unknown} first
 * @param {unknown} second
 * @param {boolean} isStrict
 * @param {unknown[][]} ancestors The pairs that are being compared, which end a cycle.
 * @returns {boolean}
 */
export function isEqual(first, second, isStrict, ancestors = []) {
  if (Object.is(first, second)) return true;
  if (!isObject(first) || !isObject(second)) {
    return !isStrict && !isObject(first) && !isObject(second) && first == second;
  }
  if (getTag(first) !== getTag(second)) return false;
  if (isStrict && Object.getPrototypeOf(first) !== Object.getPrototypeOf(second)) return false;
  if (ancestors.some(([left, right]) => left === first && right === second)) return true;
  const path = [...ancestors, [first, second]];
  const compare = (left, right) => isEqual(left, right, isStrict, path);
  const listKeys = (object) => (isStrict ? Reflect.ownKeys(object).filter((key) => isEnumerable(object, key)) : Object.keys(object));
  const keys = listKeys(first);
  return keys.length === listKeys(second).length
    && hasSameContent(first, second, compare)
    && keys.every((key) => isEnumerable(second, key) && compare(first[key], second[key]));
}
