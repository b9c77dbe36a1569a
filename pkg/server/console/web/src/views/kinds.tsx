// Any kind of object, in the columns that the server chooses.
import { Link } from "wouter-preact";
import { compare, count, matches } from "../format";
import { type Kind, pageOf, useKind, useKinds } from "../kinds";
import { useTable } from "../live";
import type { Column, Row } from "../types";
import { Card, Empty, Loaded, listPath, Page, Search, Toggle, useFirst, useNamespace, useQuery, When } from "../ui";

// Those that people look for most come first, then the custom ones, and then the rest of Kubernetes'.
const rank = (group: string) => (["", "apps", "batch", "networking.k8s.io"].includes(group) ? 0 : /^[^.]*$|\.k8s\.io$/.test(group) ? 2 : 1);

export function Kinds() {
  const [text] = useQuery("q");
  const cards = (all: Kind[]) => {
    const found = all.filter((kind) => matches(text, kind.id, kind.resource)).sort((a, b) => compare(a.name, b.name));
    const groups = [...new Set(found.map((kind) => kind.group))].sort((a, b) => rank(a) - rank(b) || compare(a, b));
    if (!groups.length) return <Empty title="Nothing matches." />;
    return (
      <div class="tiles">
        {groups.map((group) => (
          <Card key={group} title={group || "core"}>
            <p class="chips">
              {found
                .filter((kind) => kind.group === group)
                .map((kind) => (
                  <Link key={kind.id} class="button" href={`/objects/${kind.id}`}>
                    {kind.name}
                  </Link>
                ))}
            </p>
          </Card>
        ))}
      </div>
    );
  };
  return (
    <Page title="Objects">
      <div class="toolbar">
        <Search label="Search kinds" />
      </div>
      <Loaded live={useKinds()}>{cards}</Loaded>
    </Page>
  );
}

const cellText = (cell: unknown) => (typeof cell === "object" && cell ? JSON.stringify(cell) : String(cell ?? ""));

function Table({ kind, rows, columns, namespaced }: { kind: Kind; rows: Row[]; columns: Column[]; namespaced: boolean }) {
  const [[text], [wide]] = [useQuery("q"), useQuery("wide")];
  const key = ({ metadata }: Row) => `${metadata.namespace} ${metadata.name}`;
  const found = rows.filter((row) => !text || matches(text, key(row), ...row.cells.map(cellText))).sort((a, b) => compare(key(a), key(b)));
  const [first, more] = useFirst(found, 100);
  const shown = columns.map((column, index) => ({ ...column, index })).filter((c) => c.name !== "Name" && (wide || !c.priority));
  if (!found.length) return <Empty title={text ? "Nothing matches." : "There are none."} />;
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <section class="scroll" tabIndex={0} aria-label={count(found.length, "row")}>
        <table>
          <thead>
            <tr>
              <th>Name</th>
              {namespaced && <th>Namespace</th>}
              {shown.map((column) => (
                <th key={column.index} title={column.description}>
                  {column.name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {first.map((row) => (
              <tr key={key(row)}>
                <td>
                  <Link href={pageOf({ kind: kind.id, ...row.metadata })}>{row.metadata.name}</Link>
                </td>
                {namespaced && <td>{row.metadata.namespace}</td>}
                {shown.map(({ name, index }) => (
                  <td key={index}>{name === "Age" ? <When bare time={row.metadata.creationTimestamp} /> : cellText(row.cells[index])}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </section>
      {more}
    </>
  );
}

function Objects({ kind }: { kind: Kind }) {
  const [namespace, picker] = useNamespace();
  const table = useTable(listPath(kind, namespace));
  return (
    <>
      <div class="toolbar">
        <Search label={`Search ${kind.resource}`} />
        {kind.namespaced && picker}
        {table.data?.columns.some((column) => column.priority) && <Toggle name="wide" label="All columns" />}
      </div>
      <div class="card">
        <Loaded live={table}>{(data) => <Table kind={kind} {...data} namespaced={kind.namespaced && !namespace} />}</Loaded>
      </div>
    </>
  );
}

export const NoSuchKind = ({ id }: { id: string }) => <Empty icon="wait" title={`The server has no kind ${id}.`} />;

export function KindTable({ id }: { id: string }) {
  return (
    <Page title={id.split(".")[0] ?? id} above={<Link href="/objects">Objects</Link>}>
      <Loaded live={useKind(id)}>{(kind) => (kind ? <Objects kind={kind} /> : <NoSuchKind id={id} />)}</Loaded>
    </Page>
  );
}
