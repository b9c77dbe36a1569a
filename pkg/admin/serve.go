package admin

import (
	"encoding/json"
	"net/http"
)

// WriteJSON answers a Call.
func WriteJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the client has gone
}
