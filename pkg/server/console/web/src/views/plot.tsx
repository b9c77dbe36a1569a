import { duration } from "../format";
import { type Sample, samples } from "../usage";

/** Two samples further apart than this had nobody looking in between. */
const gap = 150_000;

interface Props {
  title: string;
  of: Exclude<keyof Sample, "time">;
  total?: number;
  describe: (value: number) => string;
}

/** The latest value against its total, over a plot that grows from a minute to an hour. */
export function Plot({ title, of, total, describe }: Props) {
  const points = samples.value.flatMap((sample) => (sample[of] === undefined ? [] : { time: sample.time, value: sample[of] }));
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last) {
    return (
      <section class="card plot">
        <h2>{title}</h2>
        <p class="detail">Not reported here</p>
      </section>
    );
  }
  const span = Math.max(60_000, last.time - first.time);
  const peak = Math.max(...points.map((point) => point.value));
  // The share of the total is in the figure. The plot is for the trend, so a small share must not flatten it.
  const top = Math.min(total ?? Number.POSITIVE_INFINITY, 1.5 * peak) || 1;
  const runs: { x: number; y: number }[][] = [];
  points.forEach(({ time, value }, i) => {
    if (time - (points[i - 1]?.time ?? 0) > gap) runs.push([]);
    runs.at(-1)?.push({ x: 100 - (100 * (last.time - time)) / span, y: 39 - 38 * Math.min(1, value / top) });
  });
  const line = (run: { x: number; y: number }[]) => `M${run.map(({ x, y }) => `${x.toFixed(2)} ${y.toFixed(2)}`).join("L")}h0`;
  const share = total ? last.value / total : undefined;
  return (
    <section class={`card plot ${(share ?? 0) > 0.9 ? "high" : ""}`}>
      <h2>{title}</h2>
      <p class="figure">{share === undefined ? describe(last.value) : `${Math.round(100 * share)}%`}</p>
      <p class="detail">{total ? `${describe(last.value)} of ${describe(total)}` : "in use"}</p>
      <svg viewBox="0 0 100 40" preserveAspectRatio="none" role="img" aria-label={`${title} peaked at ${describe(peak)}`}>
        <path class="level" d={`M0 ${runs.at(-1)?.at(-1)?.y}H100`} />
        <path class="area" d={runs.map((run) => `${line(run)}V40H${run[0]?.x}z`).join("")} />
        <path class="line" d={runs.map(line).join("")} />
      </svg>
      <p class="axis">
        <span>{duration(span)} ago</span>
        <span>peak {describe(peak)}</span>
      </p>
    </section>
  );
}
