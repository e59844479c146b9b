// Numbers as people read them, in two or three significant digits.

const NONE = "–";
const digits = (value) => String(Number(value.toPrecision(value < 1 ? 2 : 3)));

function scaled(value, step, units) {
  if (!Number.isFinite(value)) return NONE;
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return digits(value) + units[unit];
}

export const amount = (value) => scaled(value, 1000, ["", "k", "M", "G"]);
export const duration = (ns) => (ns === 0 ? "0" : scaled(ns / 1000, 1000, [" µs", " ms", " s"]));
export const bytes = (size) => scaled(size, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const tensorType = ({ datatype, shape }) => `${datatype} [${shape.join(", ")}]`;
export const joined = (parts) => parts.filter(Boolean).join(" · ");
