const paths = {
  overview: "M3 12h4l3-7 4 14 3-7h4",
  workloads: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  addresses: "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0h18M12 3c-5 5-5 13 0 18c5-5 5-13 0-18",
  events: "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0M12 7v5l3 2",
  manifests: "M6 3h8l5 5v13H6zM14 3v5h5M10 13h5M10 17h5",
  objects: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  good: "M5 12.5l4.5 4.5L19 7.5",
  bad: "M12 4l9.5 16h-19zM12 10.5v4M12 17.2v.1",
  wait: "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0M12 8v4.5M12 16v.1",
  idle: "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0M12 11.5V16M12 8v.1",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  next: "M9 6l6 6-6 6",
  out: "M14 5h5v5M19 5l-8 8M17 14v5H5V7h5",
  logo: "M13.5 4L7 13.5h4.3L10.5 20 17 10.5h-4.3z",
};

export type IconName = keyof typeof paths;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class={`icon ${name === "logo" ? "logo" : ""}`} viewBox="0 0 24 24" aria-hidden="true">
    <path d={paths[name]} />
  </svg>
);
