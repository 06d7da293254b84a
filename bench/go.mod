module github.com/semel/semel/bench

go 1.26.0

require github.com/semel/semel v0.0.0

replace github.com/semel/semel => ../
