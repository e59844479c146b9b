// Makes a model's input of an image file: its bytes as they are, or its pixels as image_client would.

// A sample x becomes x / divisor - offset: for red, green and blue, and last for grey.
const alike = (divisor, offset) => new Array(4).fill([divisor, offset]);
const standardised = (mean, deviation) => [255 * deviation, mean / deviation];
export const SCALINGS = {
  NONE: alike(1, 0),
  INCEPTION: alike(127.5, 1),
  VGG: [[1, 123], [1, 117], [1, 104], [1, 128]],
  ONE255: alike(255, 0),
  IMAGENET: [standardised(0.485, 0.229), standardised(0.456, 0.224), standardised(0.406, 0.225), standardised(0.449, 0.226)],
};

const single = new Float32Array(1);
const singleBits = new Uint32Array(single.buffer);

function bitsOf(value) {
  single[0] = value;
  return singleBits[0];
}

// Both round to the nearest. Scaled samples are finite, and what is too small for a normal half is 0.
const toBrain = (value) => (bitsOf(value) + 0x8000) >>> 16;
function toHalf(value) {
  const bits = bitsOf(value);
  return Math.abs(value) < 2 ** -14 ? 0 : ((bits >>> 16) & 0x8000) | ((((bits & 0x7fffffff) + 0x1000) >>> 13) - (112 << 10));
}

const toBig = (value) => BigInt(Math.round(value));
const TYPES = {
  FP16: [Uint16Array, toHalf], BF16: [Uint16Array, toBrain], FP32: [Float32Array, Number], FP64: [Float64Array, Number],
  UINT8: [Uint8Array, Math.round], UINT16: [Uint16Array, Math.round], UINT32: [Uint32Array, Math.round], UINT64: [BigUint64Array, toBig],
  INT16: [Int16Array, Math.round], INT32: [Int32Array, Math.round], INT64: [BigInt64Array, toBig],
};

// Those whose values the type can hold, the likeliest first.
export function scalingsFor(datatype) {
  if (datatype.startsWith("UINT")) return ["NONE"];
  return datatype.startsWith("INT") ? ["NONE", "VGG"] : ["INCEPTION", "IMAGENET", "ONE255", "VGG", "NONE"];
}

function layoutOf(shape, format) {
  const [first, , last] = shape.slice(-3);
  const layouts = [["FORMAT_NCHW", first], ["FORMAT_NHWC", last]];
  const [name, channels] =
    layouts.find(([name]) => name === format) ?? layouts.find(([, size]) => size === 3) ?? layouts.find(([, size]) => size === 1) ?? [];
  return (channels === 1 || channels === 3) && { channels, isPlanar: name === "FORMAT_NCHW" };
}

// How an image fits the input, or null if it does not. Without `layout` the file is sent as it is.
export function imageInput(input, config) {
  const isOne = (size) => size === 1 || size === -1;
  const { datatype, shape } = input;
  if (datatype === "BYTES") return shape.every(isOne) ? input : null;
  if (datatype === "UINT8" && shape.length <= 2 && shape.at(-1) === -1 && shape.every(isOne)) return input;
  if (!Object.hasOwn(TYPES, datatype) || shape.length < 3 || !shape.slice(0, -3).every(isOne)) return null;
  const layout = layoutOf(shape, config?.input?.find(({ name }) => name === input.name)?.format);
  return layout ? { ...input, layout } : null;
}

// Upright by its EXIF orientation. Null if the browser cannot decode it.
export const decode = (file) => createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => null);

export function paint(canvas, picture, width, height) {
  const context = Object.assign(canvas, { width, height }).getContext("2d", { willReadFrequently: true });
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(picture, 0, 0, width, height);
  return context;
}

function pixels({ datatype, shape, layout: { channels, isPlanar } }, picture, scaling) {
  const [rows, columns] = isPlanar ? shape.slice(-2) : shape.slice(-3, -1);
  const height = rows < 0 ? picture.height : rows;
  const width = columns < 0 ? picture.width : columns;
  const rgba = paint(document.createElement("canvas"), picture, width, height).getImageData(0, 0, width, height).data;
  const [Elements, convert] = TYPES[datatype];
  const area = width * height;
  const data = new Elements(area * channels);
  const grey = (at) => Math.round(0.299 * rgba[at] + 0.587 * rgba[at + 1] + 0.114 * rgba[at + 2]);
  for (let channel = 0; channel < channels; channel++) {
    const [divisor, offset] = SCALINGS[scaling][channels === 1 ? 3 : channel];
    for (let i = 0; i < area; i++) {
      const sample = channels === 1 ? grey(4 * i) : rgba[4 * i + channel];
      data[isPlanar ? channel * area + i : i * channels + channel] = convert(sample / divisor - offset);
    }
  }
  const sizes = isPlanar ? [channels, height, width] : [height, width, channels];
  return { shape: [...shape.slice(0, -3).fill(1), ...sizes], data: new Blob([data]) };
}

// Gives the tensor's shape, and its data as a Blob.
export function tensorOf(input, file, picture, scaling) {
  const ones = input.shape.map(() => 1);
  if (input.datatype === "BYTES") return { shape: ones, data: new Blob([Uint32Array.of(file.size), file]) };
  if (!input.layout) return { shape: [...ones.slice(1), file.size], data: file };
  if (!picture) throw new Error(`This browser cannot read '${file.name}' as an image.`);
  return pixels(input, picture, scaling);
}
