// A schema in a team file's short form, as rows. Anything more than a flat list of fields stays YAML.

export type Row = { name: string; type: string; required: boolean };

const LINE = /^("(?:[^"\\]|\\.)*"|[^\s"'#:[{-][^:]*): ("(?:[^"\\]|\\.)*"|\[\w+\]|[^\s"'#:[{>|&*][^:#]*)$/;
const PLAIN = /^\w([\w |]*\w)?\??$/;
const LIST = /^\[\w+\]$/;

const read = (word = ""): string => (word.startsWith('"') ? JSON.parse(word) : word);
const written = (word: string) => (PLAIN.test(word) ? word : JSON.stringify(word));

export function rowsOf(text: string): Row[] | undefined {
  const lines = text ? text.split("\n").map((line) => LINE.exec(line)) : [];
  if (lines.includes(null)) return undefined;
  try {
    return lines.map((line) => {
      const name = read(line?.[1]);
      return { name: name.replace(/\?$/, ""), type: read(line?.[2]), required: !name.endsWith("?") };
    });
  } catch {
    return undefined; // an escape that YAML has and JSON lacks
  }
}

function lineOf({ name, type, required }: Row) {
  return `${written(required ? name : `${name}?`)}: ${LIST.test(type) ? type : written(type)}`;
}

export const textOf = (rows: Row[]) => rows.map(lineOf).join("\n");
