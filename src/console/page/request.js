// The JSON of requests and answers. It is handled as text where parsing would change its numbers.

const MOST_WRITTEN = 256;
const MOST_FILLED = 1 << 24;
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/.source;

const elementCount = (shape) => shape.reduce((product, size) => product * size, 1);

export function requiredInputs(metadata, config) {
  const isOptional = ({ name }) => config?.input?.find((input) => input.name === name)?.optional;
  return metadata.inputs.filter((input) => !isOptional(input));
}

// A request that is a whole sequence, for a model that takes sequences.
export function sequenceParameters(config) {
  if (!config?.sequence_batching) return undefined;
  const controls = (config.sequence_batching.control_input ?? []).flatMap((input) => input.control ?? []);
  const id = 1 + Math.floor(Math.random() * 2 ** 30);
  const takesText = controls.some((control) => control.data_type === "TYPE_STRING");
  return { sequence_id: takesText ? String(id) : id, sequence_start: true, sequence_end: true };
}

// Whether the server can rank the output's values, and they look like one score for each class.
// A free size beyond the batch's means boxes, tokens or pixels.
export function isScores({ datatype, shape }) {
  return /INT|FP32|FP64/.test(datatype) && shape.filter((size) => size > 1).length === 1 && !shape.includes(-1, 1);
}

export const askForClasses = (name, count) => (count ? { name, parameters: { classification: count } } : { name });

function sampleInput({ name, datatype, shape: declared }) {
  const shape = declared.map((size) => (size < 0 ? 1 : size));
  const value = { BOOL: false, BYTES: "0" }[datatype] ?? 0;
  const count = elementCount(shape);
  const data = count > MOST_WRITTEN ? { data_fill: value } : { data: new Array(count).fill(value) };
  return { name, datatype, shape, ...data };
}

export function sample(metadata, config) {
  const hasLabels = ({ name }) => config?.output?.find((output) => output.name === name)?.label_filename;
  const outputs = metadata.outputs.map((output) => askForClasses(output.name, hasLabels(output) && isScores(output) && 5));
  const spaced = (value) => JSON.stringify(value).replace(new RegExp(`${STRING}|[,:]`, "g"), (token) => (token.length > 1 ? token : `${token} `));
  function folded({ shape, data, data_fill, ...head }) {
    if (!shape) return spaced(head);
    return `${spaced(head).slice(0, -1)},\n     ${spaced({ shape, data, data_fill }).slice(1)}`;
  }
  const list = (name, items) => `  "${name}": [\n${items.map((item) => `    ${folded(item)}`).join(",\n")}\n  ]`;
  const parameters = sequenceParameters(config);
  const members = [
    parameters && `  "parameters": ${spaced(parameters)}`,
    list("inputs", requiredInputs(metadata, config).map(sampleInput)),
    outputs.some((output) => output.parameters) && list("outputs", outputs),
  ];
  return `{\n${members.filter(Boolean).join(",\n")}\n}`;
}

// NaN, the infinities and integers that a double would round come back as strings.
export function parse(text) {
  const token = new RegExp(`${STRING}|NaN|-?Infinity|-?\\d[\\d.eE+-]*`, "g");
  const isLost = (found) => /^(NaN|-?Infinity|-?\d{16,})$/.test(found);
  return JSON.parse(text.replace(token, (found) => (isLost(found) ? `"${found}"` : found)));
}

// Replaces each input's "data_fill": VALUE by as much data as its shape takes.
export function expand(text) {
  if (!text.includes('"data_fill"')) return text;
  const filled = (parse(text).inputs ?? []).filter((input) => input?.data_fill !== undefined);
  const member = new RegExp(`"data_fill"\\s*:\\s*(${STRING}|[^\\s,}]+)|${STRING}`, "g");
  return text.replace(member, (found, value) => {
    if (value === undefined || !filled.length) return found;
    const { shape } = filled.shift();
    const count = Array.isArray(shape) ? elementCount(shape) : NaN;
    if (!(Number.isInteger(count) && count >= 0 && count <= MOST_FILLED))
      throw new Error(`"data_fill" needs a shape of at most ${MOST_FILLED} elements`);
    return `"data": [${`${value},`.repeat(count).slice(0, -1)}]`;
  });
}
