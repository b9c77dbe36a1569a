// Asking before a change, and saying how it went.
import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";
import { capitalize } from "./format";
import { refresh } from "./live";
import { isAway } from "./session";
import { Notice, Prose } from "./ui";

const toast = signal("");
let toastTimer: ReturnType<typeof setTimeout> | undefined;

export function announce(text: string) {
  toast.value = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.value = ""), 5000 + 60 * text.length);
}

export const Toast = () => (
  <div class="toast" role="status">
    {toast.value && <p>{toast.value}</p>}
  </div>
);

interface DialogProps {
  title: string;
  /** The label of the button that confirms. */
  verb: string;
  danger?: boolean;
  /** Makes the change, and returns what to announce. */
  run: () => Promise<string>;
  close: () => void;
  /** Holds the button back until the consequences are known. */
  disabled?: boolean;
  children?: ComponentChildren;
}

export function Dialog({ title, verb, danger, run, close, disabled, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState("");
  const id = useId();
  useEffect(() => dialog.current?.showModal(), []);
  const submit = async (event: Event) => {
    event.preventDefault();
    setBusy(true);
    setFailure("");
    try {
      announce(await run());
      dialog.current?.close();
    } catch (error) {
      const why = isAway(error) ? "The connection to the server broke." : capitalize((error as Error).message);
      // The user may have closed the dialog rather than wait.
      dialog.current?.open ? setFailure(why) : announce(`That failed. ${why}`);
    }
    setBusy(false);
    refresh();
  };
  return (
    <dialog ref={dialog} onClose={close} aria-labelledby={id}>
      <form onSubmit={submit}>
        <h2 id={id}>{title}</h2>
        {children}
        {failure && (
          <div role="alert">
            <Notice tone="bad">
              <Prose text={failure} />
            </Notice>
          </div>
        )}
        <div class="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            {busy ? "Close" : "Cancel"}
          </button>
          <button type="submit" class={danger ? "danger" : "primary"} disabled={busy || disabled}>
            {busy ? "Working…" : verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** A button that opens a dialog, for a user who is allowed to. */
export function Action(props: { label: string; allowed: boolean; children: (close: () => void) => ComponentChildren }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      {props.allowed && (
        <button type="button" onClick={() => setOpen(true)}>
          {props.label}
        </button>
      )}
      {open && props.children(() => setOpen(false))}
    </>
  );
}
