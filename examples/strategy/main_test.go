package main

func Example() {
	main()
	// Output:
	// the base file of Oslo has value 2
	// the base file of Lima has value 0
}
