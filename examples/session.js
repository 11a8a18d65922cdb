// A browser session. It reconnects, acks each message once it is handled, and drops repeats.
//
//   connect("wss://scheduler.example.com", "s1", (message) => console.log(message), fetchToken);

const REPLACED = 4409;
const REMEMBERED = 10000;

/**
 * @param {string} url
 * @param {string} id
 * @param {(message: unknown) => void} handle
 * @param {() => Promise<string>} [getToken] needed where JWT is on
 */
export function connect(url, id, handle, getToken) {
  /** @type {Set<string>} */
  const seen = new Set();

  const open = () => {
    const socket = new WebSocket(`${url}/ws/session?id=${encodeURIComponent(id)}`);
    socket.onopen = async () => {
      if (getToken) socket.send(JSON.stringify({ type: "auth", token: await getToken() }));
    };
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.type !== "message") return;
      if (!seen.has(frame.id)) handle(frame.message);
      seen.add(frame.id);
      if (seen.size > REMEMBERED) seen.delete(seen.values().next().value ?? "");
      socket.send(JSON.stringify({ type: "ack", ids: [frame.id] }));
    };
    socket.onclose = ({ code }) => {
      if (code !== REPLACED) setTimeout(open, 500 + Math.random() * 1000);
    };
  };
  open();
}
