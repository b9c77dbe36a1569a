// A log is kept in blocks of lines. A browser lays out only the blocks in sight, and a full block is never drawn again.
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { asError, call, linesOf, returns, sleep, withQuery } from "../api";
import { download } from "../downloads";
import { containersOf, explainContainer } from "../explain";
import { count } from "../format";
import { apiPath, pods } from "../kinds";
import { throttled, useLive } from "../live";
import type { Pod } from "../types";
import { Empty, Loaded, Notice, Search, Toggle, useQuery } from "../ui";

const blockLines = 200;
const firstLines = 2000;
const mostLines = 200_000;
const longestLine = 10_000;
const mostCharacters = 40_000_000;

interface Block {
  id: number;
  lines: string[];
  characters: number;
}

interface Log {
  blocks: Block[];
  /** Set if the log may have earlier lines than these. */
  cut: boolean;
  ended: boolean;
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are a terminal's colours
const escapes = /\x1b\[[0-9;?]*[A-Za-z]|\r$/g;

function append(log: Log, lines: string[]) {
  const { blocks } = log;
  let last = blocks.pop() ?? { id: 0, lines: [], characters: 0 };
  last = { ...last, lines: [...last.lines] };
  for (const line of lines) {
    if (last.lines.length === blockLines) {
      blocks.push(last);
      last = { id: last.id + 1, lines: [], characters: 0 };
    }
    last.lines.push((line.length > longestLine ? `${line.slice(0, longestLine)}…` : line).replace(escapes, ""));
    last.characters += line.length;
  }
  blocks.push(last);
  let characters = blocks.reduce((sum, block) => sum + block.characters, 0);
  while (blocks.length > 1 && (blocks.length > mostLines / blockLines || characters > mostCharacters)) {
    characters -= blocks.shift()?.characters ?? 0;
    log.cut = true;
  }
}

/** The kubelet says so in the place of the log. */
const isGone = ({ blocks, ended }: Log) =>
  ended && linesIn(blocks) === 1 && blocks[0]?.lines[0]?.startsWith("unable to retrieve container logs");

const linesIn = (blocks: Block[]) => blocks.reduce((sum, block) => sum + block.lines.length, 0);

/** Reads again from the start when the container changes, or when the stream of one that still runs breaks. */
function useLog(path: string, tailLines: number, running: boolean, instance: string) {
  return useLive<Log>(`${path} ${tailLines} ${instance}`, returns.value + Number(running) / 2, async (show, signal) => {
    const answer = await call(withQuery(path, { tailLines, follow: running }), { signal });
    const log: Log = { blocks: [], cut: false, ended: false };
    let read = 0;
    const changed = throttled(() => show({ ...log, blocks: [...log.blocks], cut: log.cut || read >= tailLines }));
    changed();
    for await (const lines of linesOf(answer)) {
      append(log, lines);
      read += lines.length;
      changed();
    }
    log.ended = true;
    changed();
    await sleep(running ? 5000 : 2 ** 30, signal);
  });
}

function Lines({ lines, filter }: { lines: string[]; filter?: RegExp }) {
  return useMemo(() => {
    const text = lines.join("\n");
    const parts = filter ? text.split(filter).map((part, i) => (i % 2 ? <mark>{part}</mark> : part)) : text;
    return <div style={{ containIntrinsicBlockSize: `auto ${1.5 * lines.length}em` }}>{parts}</div>;
  }, [lines, filter]);
}

function Viewer({ log, whole, loadAll }: { log: Log; whole: boolean; loadAll: () => void }) {
  const [typed] = useQuery("q");
  const [text, setText] = useState(typed);
  useEffect(() => {
    const timer = setTimeout(() => setText(typed), 150);
    return () => clearTimeout(timer);
  }, [typed]);
  const filter = useMemo(() => (text ? new RegExp(`(${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : undefined), [text]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: each filter has a cache of its own
  const cache = useMemo(() => new WeakMap<Block, Block>(), [filter]);
  const filtered = (block: Block) => {
    if (!cache.has(block)) cache.set(block, filter ? { ...block, lines: block.lines.filter((line) => filter.test(line)) } : block);
    return cache.get(block) ?? block;
  };
  const blocks = log.blocks.map(filtered).filter((block) => block.lines.length);
  const [shown, all] = [linesIn(blocks), linesIn(log.blocks)];

  const box = useRef<HTMLElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const [following, follow] = useState(true);
  const top = useRef(0);
  // Blocks take their real height only once they are in sight, so the end moves without any new line.
  useLayoutEffect(() => {
    if (!following || !content.current) return;
    const observer = new ResizeObserver(() => box.current?.scrollTo(0, box.current.scrollHeight));
    observer.observe(content.current);
    return () => observer.disconnect();
  }, [following]);
  const scrolled = ({ currentTarget: { scrollTop, scrollHeight, clientHeight } }: { currentTarget: HTMLElement }) => {
    const atEnd = scrollHeight - scrollTop - clientHeight < 8;
    if (atEnd || scrollTop < top.current) follow(atEnd);
    top.current = scrollTop;
  };
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <section class="log" ref={box} onScroll={scrolled} tabIndex={0} aria-label="Log">
        <div ref={content}>
          {blocks.map((block) => (
            <Lines key={block.id} lines={block.lines} filter={shown < 5000 ? filter : undefined} />
          ))}
          {!shown && <Empty title={all ? "No line matches." : "The log is empty."} />}
        </div>
      </section>
      <div class="log-foot">
        <span>
          {filter && `${shown.toLocaleString("en")} of `}
          {log.cut && "the last "}
          {count(all, "line")} · {log.ended ? "ended" : following ? "following" : "scrolled back"}
        </span>
        {log.cut && !whole && (
          <button type="button" onClick={loadAll}>
            Load earlier lines
          </button>
        )}
        {!following && (
          <button type="button" onClick={() => follow(true)}>
            Go to the end
          </button>
        )}
      </div>
    </>
  );
}

export function Logs({ pod }: { pod: Pod }) {
  const [[chosen, choose], [asked], [timestamps], [whole, setWhole]] = [
    useQuery("container"),
    useQuery("previous"),
    useQuery("times"),
    useQuery("all"),
  ];
  const [failure, setFailure] = useState("");
  const { namespace, name, annotations } = pod.metadata;
  const names = [...pod.spec.containers, ...(pod.spec.initContainers ?? [])].map((c) => c.name);
  const usual = containersOf(pod).find(explainContainer)?.name ?? annotations?.["kubectl.kubernetes.io/default-container"];
  const [first] = useState(usual);
  const container = names.find((known) => known === (chosen || first)) ?? names[0];
  const status = containersOf(pod).find((c) => c.name === container);
  const previous = !!asked;
  const path = withQuery(`${apiPath(pods, namespace, name)}/log`, { container, previous, timestamps: !!timestamps });
  const live = useLog(
    path,
    whole ? mostLines : firstLines,
    !previous && !!status?.state?.running,
    `${pod.metadata.uid} ${status?.restartCount}`,
  );
  const save = () =>
    download(path, `${name}-${container}${previous ? "-previous" : ""}.log`).then(
      () => setFailure(""),
      (error) => setFailure(asError(error).message),
    );
  const gone = (
    <Empty icon="idle" title="The node no longer has the log of that run.">
      {previous && "It keeps only the last run that has ended. Turn off “Previous run” to read that."}
    </Empty>
  );
  return (
    <>
      <div class="toolbar">
        <Search label="Filter lines" />
        {names.length > 1 && (
          <select aria-label="Container" value={container} onChange={(e) => choose(e.currentTarget.value)}>
            {names.map((known) => (
              <option key={known}>{known}</option>
            ))}
          </select>
        )}
        {(previous || !!status?.restartCount) && <Toggle name="previous" label="Previous run" />}
        <Toggle name="times" label="Times" />
        {live.data && (
          <button type="button" onClick={save}>
            Download
          </button>
        )}
      </div>
      {failure && <Notice tone="bad">{failure}</Notice>}
      <div class="card log-card">
        <Loaded live={live}>{(log) => (isGone(log) ? gone : <Viewer log={log} whole={!!whole} loadAll={() => setWhole("1")} />)}</Loaded>
      </div>
    </>
  );
}
