// The parts of Kubernetes' and lite's JSON that the console reads.

export interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  finalizers?: string[];
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string; controller?: boolean }[];
  managedFields?: unknown;
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
}

export interface KubeObject {
  metadata: Metadata;
  status?: { conditions?: Condition[] };
}

export interface Container {
  name: string;
  image: string;
}

export interface ContainerState {
  waiting?: { reason?: string; message?: string };
  running?: { startedAt?: string };
  terminated?: { exitCode: number; reason?: string; message?: string; finishedAt?: string };
}

export interface ContainerStatus extends Container {
  containerID?: string;
  ready: boolean;
  restartCount: number;
  state?: ContainerState;
  lastState?: ContainerState;
}

export interface Pod extends KubeObject {
  spec: { nodeName?: string; containers: Container[]; initContainers?: Container[] };
  status: {
    phase?: string;
    reason?: string;
    message?: string;
    podIP?: string;
    conditions?: Condition[];
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
  };
}

/** A Deployment, ReplicaSet, StatefulSet, DaemonSet, Job or CronJob. */
export interface Workload extends KubeObject {
  spec: {
    replicas?: number;
    schedule?: string;
    suspend?: boolean;
    paused?: boolean;
    updateStrategy?: { type?: string };
    selector?: { matchLabels?: Record<string, string> };
    template?: { metadata?: Partial<Metadata>; spec: Pod["spec"] };
  };
  status?: {
    conditions?: Condition[];
    readyReplicas?: number;
    numberReady?: number;
    desiredNumberScheduled?: number;
    lastScheduleTime?: string;
  };
}

export interface Node extends KubeObject {
  spec: { unschedulable?: boolean };
  status: { conditions?: Condition[]; capacity?: { cpu?: string; memory?: string }; addresses?: { type: string; address: string }[] };
}

export interface NodeMetrics extends KubeObject {
  usage: { cpu: string; memory: string };
}

interface Balanced {
  conditions?: Condition[];
  loadBalancer?: { ingress?: { ip?: string; hostname?: string }[] };
}

export interface Service extends KubeObject {
  spec: {
    type: string;
    clusterIP?: string;
    externalName?: string;
    ports?: { name?: string; port: number; nodePort?: number; protocol: string }[];
  };
  status?: Balanced;
}

export interface Ingress extends KubeObject {
  spec: { tls?: { hosts?: string[] }[]; rules?: { host?: string; http?: { paths: { path?: string }[] } }[] };
  status?: Balanced;
}

export interface Secret extends KubeObject {
  data?: Record<string, string>;
}

export interface KubeEvent extends KubeObject {
  type?: string;
  reason?: string;
  message?: string;
  count?: number;
  lastTimestamp?: string | null;
  eventTime?: string | null;
  series?: { count: number; lastObservedTime: string };
  involvedObject: { apiVersion?: string; kind?: string; namespace?: string; name?: string };
}

export interface Column {
  name: string;
  priority: number;
  description: string;
}

export interface Row extends KubeObject {
  cells: unknown[];
}

/** Names an object. The kind has the form Deployment.apps. */
export interface Reference {
  kind: string;
  namespace?: string;
  name: string;
}

/** The output of `lite status -o json`. */
export interface Status {
  state: "starting" | "ready" | "degraded";
  problems: string[];
  warnings: string[] | null;
  version?: string;
  kubernetesVersion?: string;
  uptimeSeconds?: number;
  localNode?: { name: string };
  parts?: { name: string; problems?: string[] }[];
  findings?: { object: string; message: string }[];
  pods?: { pending: number; running: number; failed: number; unknown: number; ready: number };
  manifests?: { files: number; objects: number; applied: number; paused?: Paused[] };
  memory?: { usedBytes: number; availableBytes?: number };
  disk?: { freeBytes: number; sizeBytes: number };
  datastore?: { endpoint?: string; sizeBytes: number; walBytes: number; loss?: string };
  backups?: { count: number; last?: string; s3?: { last?: string; sendingBytes?: number; error?: string } };
  certificates?: { name: string; expires?: string; problem?: string }[];
}

export interface Declared {
  group?: string;
  kind: string;
  namespace?: string;
  name: string;
  line?: number;
}

export interface Paused extends Declared {
  file: string;
  until?: string;
}

export interface ManifestFile {
  directory: string;
  path: string;
  state: string;
  source?: string;
  objects: number;
  applied: number;
  lastChange?: string;
  errors?: { file: string; line?: number; object?: string; message: string }[];
}

export interface Source {
  name: string;
  state: string;
  digest?: string;
  revision?: string;
  signed?: boolean;
  lastPoll?: string;
  error?: string;
  message?: string;
}

/** The output of `lite manifests list -o json`. */
export interface Manifests {
  directories: { path: string; error?: string }[];
  files: ManifestFile[];
  held: (Declared & { file: string; message: string })[];
  paused: Paused[];
  deleting: (Declared & { file: string; finalizers?: string[]; stuck: boolean })[];
  charts?: { namespace: string; name: string; state: string; message?: string; chart?: string; version?: string; revision?: number }[];
  sources?: Source[];
  errors?: string[];
}
