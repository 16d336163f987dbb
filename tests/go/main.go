// For each "COUNT KEY" line (the key in hex, or - for none), prints where the named client puts the key.
package main

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

type placer func(key []byte, count int) int

func fromSarama(partitioner sarama.Partitioner) placer {
	return func(key []byte, count int) int {
		message := &sarama.ProducerMessage{}
		if key != nil {
			message.Key = sarama.ByteEncoder(key)
		}
		partition, err := partitioner.Partition(message, int32(count))
		if err != nil {
			panic(err)
		}
		return int(partition)
	}
}

func fromKafkaGo(balancer kafkago.Balancer) placer {
	return func(key []byte, count int) int {
		partitions := make([]int, count)
		for i := range partitions {
			partitions[i] = i
		}
		return balancer.Balance(kafkago.Message{Key: key}, partitions...)
	}
}

func fromFranzGo(key []byte, count int) int {
	return kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: key}, count)
}

func main() {
	place := map[string]placer{
		"sarama default":         fromSarama(sarama.NewConfig().Producer.Partitioner("")),
		"sarama ReferenceHash":   fromSarama(sarama.NewReferenceHashPartitioner("")),
		"kafka-go Hash":          fromKafkaGo(&kafkago.Hash{}),
		"kafka-go ReferenceHash": fromKafkaGo(&kafkago.ReferenceHash{}),
		"kafka-go Murmur2":       fromKafkaGo(kafkago.Murmur2Balancer{}),
		"kafka-go CRC32":         fromKafkaGo(kafkago.CRC32Balancer{}),
		"franz-go StickyKey":     fromFranzGo,
	}[os.Args[1]]
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		countText, keyText, _ := strings.Cut(lines.Text(), " ")
		count, _ := strconv.Atoi(countText)
		var key []byte
		if keyText != "-" {
			key, _ = hex.AppendDecode([]byte{}, []byte(keyText))
		}
		fmt.Println(place(key, count))
	}
}
