package remote

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/util/wait"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/controller-manager/app"
)

// Delegate lets through to next whom the API server would. That publishes its
// authorities only some time after it has started, so this tries until ctx
// ends, and tells waiting why. It follows the authorities for as long as life.
func (a *API) Delegate(ctx, life context.Context, next http.Handler, waiting func(error)) (http.Handler, error) {
	authentication, authorization := options.NewDelegatingAuthenticationOptions(), options.NewDelegatingAuthorizationOptions()
	authentication.RemoteKubeConfigFile, authorization.RemoteKubeConfigFile = a.file, a.file
	var (
		who     genericapiserver.AuthenticationInfo
		may     genericapiserver.AuthorizationInfo
		serving genericapiserver.SecureServingInfo
	)
	if err := wait.PollUntilContextCancel(ctx, askEvery, true, func(context.Context) (bool, error) {
		serving = genericapiserver.SecureServingInfo{}
		err := authentication.ApplyTo(&who, &serving, nil)
		if err != nil {
			waiting(err)
		}
		return err == nil, nil
	}); err != nil {
		return nil, err
	}
	if authorities, ok := serving.ClientCA.(dynamiccertificates.ControllerRunner); ok {
		go authorities.Run(life, 1)
	}
	if err := authorization.ApplyTo(&may); err != nil {
		return nil, err
	}
	return app.BuildHandlerChain(next, &may, &who), nil
}
