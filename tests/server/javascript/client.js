// node client.js PROTO HOST:PORT PHOTO... identifies the first photo alone, then all as a stream.
const fs = require("node:fs");
const { promisify } = require("node:util");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

async function main([proto, address, ...paths]) {
  const { Identifier } = grpc.loadPackageDefinition(loader.loadSync(proto)).callosity.v1;
  const client = new Identifier(address, grpc.credentials.createInsecure());
  const photos = paths.map((name) => ({ name, data: fs.readFileSync(name) }));

  const one = await promisify(client.identify.bind(client))(photos[0]);
  const stream = client.identifyStream();
  photos.forEach((photo) => stream.write(photo));
  stream.end();
  console.log(JSON.stringify({ one, streamed: await stream.toArray() }));
  client.close();
}

main(process.argv.slice(2));
