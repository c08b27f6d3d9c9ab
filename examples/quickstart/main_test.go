package main

func Example() {
	main()
	// Output:
	// SF1041 to Oslo is signed
	// SF1042 to Lima is flying
	// changed since commit 1 is SF1041
}
