import { Link } from "wouter-preact";
import { compare, matches } from "../format";
import { Icon } from "../icons";
import { apiPath, ingresses, type Kind, nodes, pageOf, services } from "../kinds";
import { useList } from "../live";
import type { Ingress, KubeObject, Node, Service } from "../types";
import { Card, Item, List, Loaded, listPath, Page, Search, useNamespace, useQuery } from "../ui";

/** Without a scheme, it is nothing that a browser can open. */
interface Address {
  scheme?: "http" | "https";
  text: string;
}

const bracket = (host: string) => (host.includes(":") ? `[${host}]` : host);
const balancerOf = ({ status }: Service | Ingress) => status?.loadBalancer?.ingress?.map((at) => at.ip ?? at.hostname)[0];

function ofIngress(ingress: Ingress, node: string): Address[] {
  return (ingress.spec.rules ?? [{}]).flatMap(({ host, http }) => {
    const secure = ingress.spec.tls?.some(
      ({ hosts }) => !hosts || hosts.some((name) => name === host || name === host?.replace(/^[^.]+/, "*")),
    );
    const scheme = host?.startsWith("*") ? undefined : secure ? "https" : "http";
    const paths = (http?.paths ?? [{}]).map(({ path = "" }) => (path.startsWith("/") ? path : "/"));
    return paths.map((path) => ({ scheme, text: bracket(host ?? balancerOf(ingress) ?? node) + path }));
  });
}

function ofService(service: Service, node: string): Address[] {
  const { ports = [], clusterIP, externalName } = service.spec;
  if (externalName) return [{ text: externalName }];
  const all = ports.map(({ name = "", port, nodePort, protocol }): Address => {
    const balancer = balancerOf(service);
    const outside = balancer ? `${bracket(balancer)}:${port}` : nodePort && `${bracket(node)}:${nodePort}`;
    const host = clusterIP && clusterIP !== "None" ? bracket(clusterIP) : service.metadata.name;
    if (!outside) return { text: `${host}:${port}, inside the cluster` };
    if (protocol !== "TCP") return { text: `${outside} (${protocol})` };
    return { scheme: name.includes("https") || port % 1000 === 443 ? "https" : "http", text: outside };
  });
  return all.filter(({ text }, i) => text !== all[i - 1]?.text);
}

function Section<T extends KubeObject>(props: { title: string; kind: Kind; namespace?: string; addressesOf: (object: T) => Address[] }) {
  const { title, kind, addressesOf } = props;
  const live = useList<T>(listPath(kind, props.namespace));
  const [text] = useQuery("q");
  const rowsOf = (items: T[]) =>
    items
      .map((item) => ({ ...item.metadata, addresses: addressesOf(item) }))
      .filter(({ name, namespace, addresses }) => matches(text, name, namespace, ...addresses.map((address) => address.text)))
      .sort((a, b) => Number(!a.addresses[0]?.scheme) - Number(!b.addresses[0]?.scheme) || compare(a.name, b.name));
  return (
    <Card title={title}>
      <Loaded live={live}>
        {(items) => (
          <List items={rowsOf(items)} empty={text ? "Nothing matches." : `There are no ${title}.`}>
            {({ uid, name, namespace, addresses }) => (
              <Item key={uid} title={<Link href={pageOf({ kind: kind.id, namespace, name })}>{name}</Link>} detail={namespace}>
                <p class="links">
                  {addresses.map(({ scheme, text }) =>
                    scheme ? (
                      <a key={text} class="button" href={`${scheme}://${text}`} target="_blank" rel="noopener noreferrer">
                        {`${scheme}://${text}`}
                        <Icon name="out" />
                      </a>
                    ) : (
                      <span key={text} class="detail">
                        {text}
                      </span>
                    ),
                  )}
                </p>
              </Item>
            )}
          </List>
        )}
      </Loaded>
    </Card>
  );
}

export function Addresses() {
  const [namespace, picker] = useNamespace();
  const known = useList<Node>(apiPath(nodes)).data?.[0]?.status.addresses?.find(({ type }) => type.endsWith("IP"))?.address;
  // The host that serves the console is known to be in reach, unless that is the near end of a forwarded port.
  const host = location.hostname.replace(/[[\]]/g, "");
  const node = /^(localhost|127\..*|::1)$/.test(host) ? (known ?? host) : host;
  return (
    <Page title="Addresses">
      <div class="toolbar">
        <Search label="Search addresses" />
        {picker}
      </div>
      <Section<Ingress> title="Ingresses" kind={ingresses} namespace={namespace} addressesOf={(item) => ofIngress(item, node)} />
      <Section<Service> title="Services" kind={services} namespace={namespace} addressesOf={(item) => ofService(item, node)} />
    </Page>
  );
}
