// PACKAGE PARTITIONER: for each "COUNT KEY" line (the key in hex, or - for none), prints its partition.
const [packageName, partitionerName] = process.argv.slice(2)
const place = require(packageName).Partitioners[partitionerName]()

for (const line of require('fs').readFileSync(0, 'utf8').split('\n').filter(Boolean)) {
  const [count, hex] = line.split(' ')
  const partitionMetadata = Array.from({ length: Number(count) }, (_, partitionId) => ({ partitionId, leader: 1 }))
  const key = hex === '-' ? null : Buffer.from(hex, 'hex')
  console.log(place({ topic: 'keys', partitionMetadata, message: { key } }))
}
