// A real OpenID provider on loopback. Its sign-in form takes any password, and a name lists that person's groups.
// node openid_provider.mjs MODULE PORT RETURN_ADDRESS SECRET
const [module, port, returnAddress, secret] = process.argv.slice(2);
const { default: Provider } = await import(module);

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "catengine", client_secret: secret, redirect_uris: [returnAddress] }],
  claims: { openid: ["sub"], profile: ["name", "groups"] },
  pkce: { required: () => true },
  cookies: { keys: [secret] },
  findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id, name: `Dr ${id}`, groups: id.split(" ") }) }),
});
provider.listen(port, "localhost", () => console.log("listening"));
