// Positions travel in rad or m, and are shown in degrees and mm unless the operator asks.

import { state } from "./state.js";

const SHOP = { rad: [180 / Math.PI, "°", 2], m: [1000, " mm", 2] };
const SI = { rad: [1, " rad", 4], m: [1, " m", 5] };

export function unitOf(base) {
  const [scale, symbol, digits] = (state.si ? SI : SHOP)[base];
  return { scale, symbol, digits };
}

export function fixed(value, digits) {
  return value.toFixed(digits).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

export function precise(value, base) {
  const { scale, symbol, digits } = unitOf(base);
  return fixed(value * scale, digits) + symbol;
}

export function rough(value, base) {
  const { scale, symbol } = unitOf(base);
  return String(Number((value * scale).toPrecision(3))).replace("-", "−") + symbol;
}

export function duration(ns) {
  const [scale, symbol] = ns < 999_500 ? [1e3, "µs"] : [1e6, "ms"];
  return `${Number((ns / scale).toPrecision(3))} ${symbol}`;
}

const DEGREE = Math.PI / 180;
export const INCREMENTS = [0.01, 0.1, 1, 10].map((n) => ({ rad: n * DEGREE, m: n / 1000 }));
