import { useMemo, useState } from "preact/hooks";
import { stringify } from "yaml";
import type { Secret } from "../types";
import { Card } from "../ui";

const hidden = "(hidden)";

const mask = (values?: Record<string, string>, kept = (_name: string) => false) =>
  values && Object.fromEntries(Object.entries(values).map(([name, value]) => [name, kept(name) ? value : hidden]));

function highlight(line: string) {
  const [start = "", indent, key] = /^( *(?:- )*)([\w./-]+)(?=:(?: |$))/.exec(line) ?? [];
  return (
    <>
      {indent}
      {key && <b>{key}</b>}
      {`${line.slice(start.length)}\n`}
    </>
  );
}

/** kubectl, among others, copies a Secret's values into an annotation, so those are hidden too. */
export function Yaml({ object, secret }: { object: Secret; secret: boolean }) {
  const [revealed, reveal] = useState(false);
  const text = useMemo(() => {
    const shown = { ...object, metadata: { ...object.metadata, managedFields: undefined } };
    if (secret && !revealed) {
      shown.data = mask(object.data);
      shown.metadata.annotations = mask(object.metadata.annotations, (name) => name.startsWith("lite.internal/"));
    }
    return stringify(shown, { lineWidth: 0, version: "1.1", indentSeq: false });
  }, [object, secret, revealed]);
  const toggle = secret && (
    <button type="button" onClick={() => reveal(!revealed)}>
      {revealed ? "Hide the values" : "Show the values"}
    </button>
  );
  return (
    <Card title="YAML" aside={toggle}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <pre class="yaml scroll" tabIndex={0}>
        {text.length > 100_000 ? text : text.split("\n").map(highlight)}
      </pre>
    </Card>
  );
}

function decode(base64: string) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)));
  } catch {
    return `Not text. In base64: ${base64}`;
  }
}

export function SecretValue({ name, value }: { name: string; value: string }) {
  const [revealed, reveal] = useState(false);
  return (
    <li class="item">
      <span class="what name">{name}</span>
      <button type="button" aria-label={`${revealed ? "Hide" : "Show"} ${name}`} onClick={() => reveal(!revealed)}>
        {revealed ? "Hide" : "Show"}
      </button>
      {revealed && <pre class="why">{decode(value)}</pre>}
    </li>
  );
}
