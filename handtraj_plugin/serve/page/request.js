// Requests to the server. Addresses are relative, so they carry the token that is in the page's own.

export const videoAddress = (path, { video, content }, query = {}) =>
  `${path}?${new URLSearchParams({ video, content, ...query })}`;

/** Posts `body` if there is one. Throws the server's message. */
export async function request(url, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, body && { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server does not answer. Is “handtraj serve” still running?");
  });
  const isJson = response.headers.get("Content-Type") === "application/json";
  if (!response.ok) throw new Error(isJson ? (await response.json()).error : await response.text());
  return isJson ? response.json() : response.blob();
}
