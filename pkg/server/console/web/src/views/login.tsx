import { useState } from "preact/hooks";
import { capitalize } from "../format";
import { Icon } from "../icons";
import { away, isAway, logIn, type Session } from "../session";
import { Notice, Prose } from "../ui";

export function Login({ session }: { session: Session }) {
  const [token, setToken] = useState("");
  const [failure, setFailure] = useState("");
  const submit = (event: Event) => {
    event.preventDefault();
    logIn({ token }).catch((error: Error) => setFailure(isAway(error) ? "The server does not answer." : error.message));
  };
  if (session.state !== "out") {
    return (
      <main class="login">
        <p role="status">{away.value ? "The server is away. The console keeps trying." : "Loading…"}</p>
      </main>
    );
  }
  const why = failure || session.why;
  return (
    <main class="login">
      <form class="card" onSubmit={submit}>
        <div class="brand">
          <Icon name="logo" />
          <h1>Log in to lite</h1>
        </div>
        {why && (
          <div role="alert">
            <Notice tone={failure ? "bad" : "idle"}>
              <Prose text={capitalize(why)} />
            </Notice>
          </div>
        )}
        <p>Run this on the server, and open the link that it prints:</p>
        <pre>sudo lite console</pre>
        <label class="field">
          Or give a Kubernetes token
          <input type="password" autocomplete="off" required value={token} onInput={(e) => setToken(e.currentTarget.value)} />
        </label>
        <button type="submit" class="primary">
          Log in
        </button>
      </form>
    </main>
  );
}
